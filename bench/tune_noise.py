"""How often `gpuseat tune` claims a gain for a job that nothing can speed up."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from machine import Machine, report

RUNS = 20
PACKAGE = Path(__file__).resolve().parent.parent / "python"
# Pure Python on one thread, so only the machine's noise changes its speed. It has a GPU seat, so
# --tune gets a trial.
JOB = f"""
import sys; sys.path.insert(0, {str(PACKAGE)!r})
import gpuseat
for step in range(10**6):
    sum(range(500_000))
    gpuseat.step(1 / (1 + step))
"""


def measure(machine: Machine) -> None:
    quiet = 0
    for _ in range(RUNS):
        printed = machine.output(machine.gpuseat, "tune", "-q", "--json", sys.executable, "-c", JOB)
        answer = json.loads(printed)
        if len(answer["trials"]) < 2:
            sys.exit(f"no option was tried: {printed}")
        quiet += not answer["options"]
    what = "runs that report no gain, where there is none"
    report(what, f"{quiet} of {RUNS}", "at least 19", quiet >= 19)
