"""The main job: real, unmodified training scripts queue for a seat and train to the end."""

import re
import subprocess

import pytest
from lab import GIB, REPOSITORY, cards, framework_python

FINETUNE = REPOSITORY / "examples" / "finetune_gpt2.py"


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


@pytest.fixture(scope="module")
def hub():
    """The variables with which a job finds distilgpt2, downloaded once, and needs no network."""
    download = (
        "from huggingface_hub import constants, snapshot_download\n"
        "snapshot_download('distilbert/distilgpt2', allow_patterns=FILES)\n"
        "print(constants.HF_HUB_CACHE)"
    )
    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json"]
    code = download.replace("FILES", repr([*files, "vocab.json", "merges.txt"]))
    cache = subprocess.check_output([framework_python("torch"), "-c", code], text=True)
    return {"HF_HUB_CACHE": cache.strip(), "HF_HUB_OFFLINE": "1"}


def finetune(lab, hub, memory, *arguments):
    command = [framework_python("torch"), FINETUNE, *arguments]
    return lab.gpuseat("run", "--memory", memory, "--", *command, env=hub, timeout=280)


@pytest.mark.framework
def test_distilgpt2_is_finetuned_within_its_slice(make_lab, hub):
    lab = make_lab(cards(2), simulator_options=["--runtime"])
    lab.occupy("-d", "0")
    result = finetune(lab, hub, "6G", "--steps", "2")
    assert result.returncode == 0, result.stderr
    assert "Held-out loss on cuda" in result.stdout
    assert "gpuseat: " not in result.stderr and "not simulated" not in result.stderr
    # The weights, their gradients and Adam's two moments are 1.2 GiB.
    first, second = (gpu["peak"] for gpu in lab.simulated_use())
    assert first == 0 and 1.2 * GIB < second <= 6 * GIB


@pytest.mark.framework
@pytest.mark.full
def test_distilgpt2_is_refused_more_than_its_slice(make_lab, hub):
    lab = make_lab(cards(), simulator_options=["--runtime"])
    result = finetune(lab, hub, "1536M", "--steps", "2")
    assert result.returncode == 1 and "OutOfMemoryError" in result.stderr
    assert "cap of 1536 MiB, not the card" in result.stderr
    assert lab.simulated_use()[0]["peak"] <= 1.5 * GIB


@pytest.mark.framework
def test_distilgpt2_learns(make_lab, hub):
    lab = make_lab(cards(), "no-cuda")
    # On a busy machine, several threads mostly wait for each other.
    result = finetune(lab, {**hub, "OMP_NUM_THREADS": 1}, "6G", "--steps", "3")
    assert result.returncode == 0, result.stderr
    losses = re.search(r"loss on cpu: (\S+) before, (\S+) after", result.stdout)
    print(losses[0])
    assert 0 < float(losses[2]) < float(losses[1]) - 0.05
    assert (lab.directory / "finetuned-gpt2" / "model.safetensors").stat().st_size > 300e6


@pytest.mark.framework
@pytest.mark.full
@pytest.mark.parametrize(
    ("text", "cause"), [(None, "No such file"), (b"\xff", "UTF-8"), (b"Too short", "2 tokens")]
)
def test_the_example_says_what_is_wrong_with_a_text(make_lab, hub, text, cause):
    lab = make_lab(cards(), "no-cuda")
    if text is not None:
        (lab.directory / "text").write_bytes(text)
    result = finetune(lab, hub, "6G", "--text", "text")
    assert result.returncode == 2 and cause in result.stderr.splitlines()[-1], result.stderr
