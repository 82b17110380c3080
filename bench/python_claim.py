"""What `import gpuseat` and claim() cost a Python program, beside other pickers."""

from __future__ import annotations

import statistics
import sys
from pathlib import Path

from launch import PYTHON_PICKERS
from machine import Machine, report

ROUNDS = 40
PICKERS = {"gpuseat": "import gpuseat; gpuseat.claim()", **PYTHON_PICKERS}


def measure(machine: Machine) -> None:
    package = Path(__file__).resolve().parent.parent / "python"
    path = f"{machine.gpuseat.parent}:{machine.env['PATH']}"

    def milliseconds(code: str) -> float:
        """In a fresh interpreter, whose own start-up is left out."""
        timed = f"from time import perf_counter as now; start = now(); {code}; print(now() - start)"
        command = ["env", f"PATH={path}", f"PYTHONPATH={package}", sys.executable, "-c", timed]
        return 1000 * float(machine.output(*command))

    rounds = [[milliseconds(code) for code in PICKERS.values()] for _ in range(ROUNDS)]
    ours, *others = (statistics.median(times) for times in zip(*rounds))
    report("import gpuseat, and claim()", f"{ours:.1f} ms")
    for name, theirs in zip(PYTHON_PICKERS, others):
        report(f"import {name}, and pick", f"{theirs:.1f} ms")
        report(f"  {name} / gpuseat", f"{theirs / ours:.1f}x", "at least 3x", theirs >= 3 * ours)
