"""The rows of gpu-check that time a launch and a training step, beside the same without gpuseat."""

from __future__ import annotations

import re
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

from check_job import output_of, report_of, start
from check_table import Outcome, Rows
from checked_card import HERE, SIMULATED, SLICE, Card, Command

LAUNCH_TARGET = 2.0
STEP_TARGET = 1.05
LAUNCH_ROUNDS = 15  # without persistence mode each launch takes seconds


def judge(ours: float, theirs: float, beside: str, target: float, simulated: bool) -> Outcome:
    """The times are in seconds."""
    seen = f"{1000 * ours:.2f} ms, {ours / theirs:.2f}x the {1000 * theirs:.2f} ms {beside}"
    if simulated:
        return None, f"{seen}; simulated"
    return ours / theirs <= target, f"{seen}; the target is at most {target}x"


def launch_time(card: Card) -> Outcome:
    card.settle()
    with tempfile.TemporaryDirectory() as scratch:
        timer, picker = Path(scratch, "time_commands"), Path(scratch, "pick_emptiest")
        for program in (timer, picker):
            source = HERE.parent / "bench" / f"{program.name}.c"
            output_of(["cc", "-O2", source, "-o", program, "-ldl"], card.log)
        true = shutil.which("true") or "true"
        ours = [card.gpuseat, "run", "--timeout", "30s", "--", true]
        printed = output_of(
            [timer, str(LAUNCH_ROUNDS), ":::", *ours, ":::", picker, true], card.log
        )
    seconds = [
        statistics.median(int(ns) / 1e9 for ns in re.findall(rf"(?m)^{number} (\d+) \d+$", printed))
        for number in (0, 1)
    ]
    return judge(seconds[0], seconds[1], "of the minimal picker", LAUNCH_TARGET, SIMULATED)


def training_step(card: Card, command: Command, steps: int) -> Outcome:
    """The better of two runs each, in an order that cancels a card's warming up."""
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for in_slice in (False, True, True, False):
        card.settle()
        if in_slice:
            report = card.train(SLICE, command)
        else:
            # The seat only keeps other users away: the job is not in it.
            with start([card.gpuseat, "hold", "--device", card.uuid], card.log) as seat:
                seat.report("seat")
                alone = ["env", f"CUDA_VISIBLE_DEVICES={card.uuid}", *command]
                report = report_of(alone, "seconds", card.log)
                seat.finish()
        if not report["on_gpu"]:
            raise RuntimeError("it computed on the CPU")
        seconds[in_slice].append(report["seconds"] / steps)
    return judge(min(seconds[True]), min(seconds[False]), "without gpuseat", STEP_TARGET, SIMULATED)


def launch_rows(card: Card) -> Rows:
    return {"launch time": partial(launch_time, card)}


def step_rows(card: Card, frameworks: dict[str, str]) -> Rows:
    steps, size = 200, []
    if SIMULATED:
        steps, size = 2, ["--small"]
    rows: Rows = {}
    for name, python in frameworks.items():
        trainer = {"tensorflow": "keras"}.get(name, name)
        train = [python, str(HERE / "train.py"), trainer, "transformer", f"--steps={steps}", *size]
        rows[f"step in a slice, {name}"] = partial(training_step, card, train, steps)
        if name == "torch":
            pooled = ["env", "PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync", *train]
            rows["step in a slice, torch, stream-ordered"] = partial(
                training_step, card, pooled, steps
            )
    return rows
