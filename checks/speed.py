"""The rows of gpu-check that measure what each tuning option gains."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import Any, Callable

from check_table import Outcome, Rows
from train import MODELS

TRAINERS = {"torch": ["torch"], "tensorflow": ["keras", "keras-graph"], "jax": ["jax"]}
XLA, MIXED = "--tune --xla", "--precision mixed"
OPTIONS = ["--tune", XLA, "--precision full", "--precision tf32", MIXED, "--deterministic"]
TARGETS = {XLA: 1.3, MIXED: 2.0}
# Runs a command in a seat with these flags, and gives the JSON that it prints.
Runner = Callable[[list[str], list[str]], Any]


class Comparison:
    """One model in one framework, with each option against none."""

    def __init__(self, runner: Runner, command: list[str], has_tensor_cores: bool, simulated: bool):
        self.runner = runner
        self.command = command
        self.has_tensor_cores = has_tensor_cores
        self.simulated = simulated
        self.plain_seconds: float | None = None

    def seconds(self, option: str) -> float:
        report = self.runner(option.split(), self.command)
        if not report["on_gpu"]:
            raise RuntimeError("it computed on the CPU")
        if not self.simulated and not math.isfinite(report["loss"]):
            raise RuntimeError(f"its loss became {report['loss']}")
        return float(report["seconds"])

    def plain(self) -> Outcome:
        self.plain_seconds = self.seconds("")
        return None, f"{self.plain_seconds:.2f} s without options"

    def gain(self, option: str) -> Outcome:
        if self.plain_seconds is None:
            self.plain_seconds = self.seconds("")  # its row failed, or was not asked for
        ratio = self.plain_seconds / self.seconds(option)
        if self.simulated:
            return None, f"{ratio:.2f}x, which means nothing: simulated kernels do no work"
        if option == MIXED and not self.has_tensor_cores:
            return None, f"{ratio:.2f}x; the card has no tensor cores"
        if option not in TARGETS:
            return None, f"{ratio:.2f}x"
        return ratio >= TARGETS[option], f"{ratio:.2f}x; the target is {TARGETS[option]}x"


def speed_rows(
    runner: Runner, pythons: dict[str, str], has_tensor_cores: bool, simulated: bool
) -> Rows:
    """`pythons` has the interpreter of each installed framework."""
    script = str(Path(__file__).with_name("train.py"))
    size = ["--small", "--steps", "2"] if simulated else []
    rows: Rows = {}
    for framework, python in pythons.items():
        for trainer in TRAINERS[framework]:
            for model in MODELS:
                command = [python, script, trainer, model, *size]
                comparison = Comparison(runner, command, has_tensor_cores, simulated)
                rows[f"{trainer}, {model}"] = comparison.plain
                for option in OPTIONS:
                    # PyTorch has no XLA and JAX nothing else, so there it would be --tune again.
                    if option != XLA or framework == "tensorflow":
                        rows[f"{trainer}, {model}, {option}"] = partial(comparison.gain, option)
    return rows
