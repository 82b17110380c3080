"""gpuseat batch with real CUDA builds of the frameworks, unmodified, on a simulated card."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab import REPOSITORY, cards, framework_python

pytestmark = pytest.mark.framework
CHECK = f"""
import sys; sys.path.append({str(REPOSITORY / "checks")!r})
from batch_check import check_batch
passed, seen = check_batch("gpuseat", sys.argv[3:], sys.argv[1], sys.argv[2], open("log", "w"))
print(seen); sys.exit(not passed)
"""


@pytest.fixture
def framework_lab(make_lab):
    return lambda: make_lab(cards(1, 8192), simulator_options=["--runtime"])


def check(lab, framework, *flags):
    """The answer runs and a size 5% larger does not, so no bisection could do much better."""
    command = [sys.executable, "-c", CHECK, framework_python(framework), framework, *flags]
    result = lab.call(*command, env={"TMPDIR": lab.directory}, timeout=850)
    log = (lab.directory / "log").read_text()
    assert result.returncode == 0, result.stdout + result.stderr + log[-3000:]
    print(framework, *flags, result.stdout)
    return int(result.stdout.split()[2])  # the number of trials


def test_pytorch_is_within_5_percent_despite_its_cache(framework_lab):
    assert check(framework_lab(), "torch", "-m", "4G") <= 5


@pytest.mark.full
@pytest.mark.timeout(900)
def test_keras_and_jax_are_within_5_percent_despite_doubling(framework_lab):
    """Side by side, as each spends much of its time waiting to fail."""
    cases = [(framework_lab(), "tensorflow", "-m", "4G"), (framework_lab(), "jax")]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda case: check(*case), cases))


@pytest.mark.full
def test_trial_time_waits_out_tensorflows_silent_retries(framework_lab):
    """Its allocator knows the cap, so it fails ten seconds late without asking the driver."""
    lab = framework_lab()
    script = "import sys, tensorflow as tf; tf.fill([int(sys.argv[1]), 1 << 29], 1.0)"
    flags = ["--json", "-m", "4G", "--max", "2", "--trial-time", "1s"]
    command = [framework_python("tensorflow"), "-c", script, "{}"]
    result = lab.gpuseat("batch", *flags, *command, env={"TMPDIR": lab.directory}, timeout=250)
    assert json.loads(result.stdout)["batch_size"] == 1, result.stderr
