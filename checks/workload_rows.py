"""The rows of gpu-check that run NVIDIA's real runtime, libraries and compilers at the cap."""

from __future__ import annotations

import re
import tempfile
from functools import partial
from pathlib import Path

from check_job import output_of
from check_table import Outcome, Rows
from checked_card import (
    CAP_MIB,
    HERE,
    SIMULATED,
    Card,
    Command,
    DriverCount,
    fills_slice,
    measure_in_slice,
    with_results,
)
from train import MODELS

WORKLOADS = HERE / "workloads.py"
TORCH_WORKLOADS = HERE / "torch_workloads.py"
EXAMPLE_CAP_MIB = 6144
# These jobs also hold libraries' handles, workspaces and kernels, so their blocks get less.
LEAST_SHARE = 0.6


def training_at_cap(card: Card, python: str, name: str, model: str) -> Outcome:
    command: Command = [python, WORKLOADS, "train", name, model]
    report, count = measure_in_slice(card, command, "batch", ["--alloc", "preallocate"])
    seen = f"batches of {report['batch']} in {CAP_MIB} MiB; {count}"
    return with_results(0.75 * CAP_MIB <= count.mib <= CAP_MIB, seen, report["correct"])


def static_program(card: Card) -> Outcome:
    """nvcc links the runtime in, so that only the driver's functions can be caught."""
    architecture = "sm_" + card.facts["compute_capability"].replace(".", "")
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "fill")
        output_of(["nvcc", f"-arch={architecture}", HERE / "fill.cu", "-o", program], card.log)
        return fills_slice(card, 0.75, [program])


def compiled(card: Card, python: str) -> Outcome:
    with tempfile.TemporaryDirectory() as cache:  # so that it really compiles
        caches = [f"TORCHINDUCTOR_CACHE_DIR={cache}", f"TRITON_CACHE_DIR={cache}"]
        return fills_slice(card, LEAST_SHARE, ["env", *caches, python, TORCH_WORKLOADS, "compile"])


def example(card: Card, python: str) -> Outcome:
    script = HERE.parent / "examples" / "finetune_gpt2.py"
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        output_of([python, HERE / "make_gpt2.py", model], card.log)
        command = [python, str(script), f"--model={model}", f"--output={scratch}/trained"]
        if SIMULATED:
            command.append("--steps=2")
        count = DriverCount(card)
        with card.run(["--memory", f"{EXAMPLE_CAP_MIB}M"], command) as job:
            job.finish(count.sample_now_and_then)
    result = re.search(r"Held-out loss on (\w+): (\S+) before, (\S+) after", job.printed)
    if result is None:
        raise RuntimeError("it printed no loss")
    device, before, after = result.groups()
    if device != "cuda":
        raise RuntimeError("it computed on the CPU")
    caps = [(seat["cap"], seat["memory"]) for seat in count.seats]
    passed = 0 < count.mib <= EXAMPLE_CAP_MIB and caps == [("hard", EXAMPLE_CAP_MIB << 20)]
    seen = f"loss {before} to {after} in {EXAMPLE_CAP_MIB} MiB; {count}"
    return with_results(passed, seen, float(after) < float(before))


def workload_rows(card: Card, frameworks: dict[str, str], others: dict[str, str]) -> Rows:
    """Both have the interpreter of each installed package; `others` also has nvcc."""

    def filling(*command: str | Path) -> partial[Outcome]:
        return partial(fills_slice, card, LEAST_SHARE, command)

    rows: Rows = {}
    if python := others.get("transformers"):
        rows["examples/finetune_gpt2.py"] = partial(example, card, python)
    for name, python in frameworks.items():
        for model in MODELS:
            row = partial(training_at_cap, card, python, name, model)
            rows[f"training at the cap, {name}, {model}"] = row
        rows[f"matmul and solve after filling, {name}"] = filling(python, WORKLOADS, "solve", name)
    if "nvcc" in others:
        rows["static nvcc program"] = partial(static_program, card)
    if python := others.get("cupy"):
        rows["CuPy"] = filling(python, WORKLOADS, "cupy")
    if python := frameworks.get("torch"):
        for what, allocator, workload in (
            ("expandable segments", "expandable_segments:True", "expandable"),
            ("CUDA graphs", "backend:native", "graphs"),
            ("CUDA graphs, stream-ordered", "backend:cudaMallocAsync", "graphs"),
        ):
            setting = f"PYTORCH_CUDA_ALLOC_CONF={allocator}"
            rows[what] = filling("env", setting, python, TORCH_WORKLOADS, workload)
        rows["torch.compile"] = partial(compiled, card, python)
    return rows
