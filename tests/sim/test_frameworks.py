"""The makers' CUDA wheels, from scripts/install-framework, on `gpuseat-sim --runtime`."""

import json
from pathlib import Path

import pytest
from sim.support import CACHE, GIB, card, report, simulate


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("framework", "setting"),
    [
        ("torch", "PYTORCH_CUDA_ALLOC_CONF="),
        ("torch", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"),
        ("torch", "PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync"),
        full("tensorflow", "TF_FORCE_GPU_ALLOW_GROWTH=false"),
        full("tensorflow", "TF_GPU_ALLOCATOR=cuda_malloc_async"),
        full("jax", "XLA_PYTHON_CLIENT_ALLOCATOR=default"),
        full("jax", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"),
    ],
)
def test_trains_runs_out_of_memory_and_recovers(tmp_path, framework, setting):
    python = CACHE / framework / "bin/python"
    assert python.exists(), f"run scripts/install-framework {framework}"
    machine, state = tmp_path / "machine.toml", tmp_path / "state"
    machine.write_text(card(name="Hidden") + card(name="Shown", memory_mib=8192))
    job = Path(__file__).with_name("jobs") / f"{framework}_job.py"
    command = ["env", setting, "CUDA_VISIBLE_DEVICES=1", python, job]

    result = simulate(machine, "--runtime", "--state", state, "--", *command)

    assert result.returncode == 0, result.stderr[-4000:]
    assert "is not simulated" not in result.stderr
    seen = json.loads(result.stdout)
    first, second = seen["filled"]
    assert (seen["names"], seen["copied"]) == (["Shown"], [1, 2, 3])
    assert first == second > 5 * GIB
    hidden, shown = report(state)
    assert hidden["peak"] == 0
    assert first < shown["peak"] <= 8 * GIB
