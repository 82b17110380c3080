"""The main job: real, unmodified training scripts queue for a seat and train to the end."""

import re

import pytest
from lab import REPOSITORY, cards, framework_python


@pytest.mark.framework
@pytest.mark.parametrize(
    ("framework", "script"),
    [
        ("torch", "train_torch.py"),
        pytest.param("tensorflow", "train_keras.py", marks=pytest.mark.full),
    ],
)
def test_a_script_waits_its_turn_and_learns(make_lab, framework, script):
    lab = make_lab(cards(2), "no-cuda")
    holders = [lab.occupy("-d", "0"), lab.occupy("-d", "1")]
    job = lab.spawn("gpuseat", "run", framework_python(framework), REPOSITORY / "examples" / script)
    assert "waiting for 1 GPU" in job.stderr.readline()
    holders[1].finish()
    output, errors = job.communicate()
    assert job.returncode == 0, errors
    # Simulated kernels do nothing, so only on the CPU are the numbers real.
    assert "CUDA_VISIBLE_DEVICES=1, computing on cpu" in output
    assert float(re.search(r"accuracy (\S+)", output)[1]) > 0.93
    assert len(lab.seats()) == 1
