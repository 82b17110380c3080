"""Four CPU-bound PyTorch jobs at once, with and without --tune. They really compute, on the CPU."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from machine import Machine, report

JOBS = 4
ROUNDS = 3
STEPS = 5  # untuned, OpenMP's spinning threads can make one take seconds
TRAIN = Path(__file__).resolve().parent.parent / "checks" / "train.py"
CACHE = Path(os.environ.get("GPUSEAT_DEV_CACHE", Path.home() / ".cache" / "gpuseat-dev"))


def run_set(machine: Machine, python: Path, *flags: str) -> tuple[float, float]:
    """Seconds until the last job has ended, and the slowest job's seconds of training."""
    train = [str(TRAIN), "torch", "transformer", "--small", "--steps", str(STEPS)]
    started = time.perf_counter()
    jobs = [machine.start(machine.gpuseat, "run", *flags, python, *train) for _ in range(JOBS)]
    printed = [job.communicate() for job in jobs]
    seconds = time.perf_counter() - started
    for job, (_, errors) in zip(jobs, printed):
        if job.returncode != 0:
            sys.exit(errors)
    return seconds, max(json.loads(output)["seconds"] for output, _ in printed)


def measure(machine: Machine) -> None:
    python = CACHE / "torch" / "bin" / "python"
    if not python.exists():
        sys.exit("this benchmark needs PyTorch; run scripts/install-framework torch")
    simulator = [machine.build / "bin" / "gpuseat-sim", "--state", machine.scratch / "state"]
    subprocess.run([*map(str, simulator), "server", "--fault", "no-cuda", "--", "true"], check=True)

    rounds = [(run_set(machine, python), run_set(machine, python, "--tune")) for _ in range(ROUNDS)]
    cores = len(os.sched_getaffinity(0))
    for part, what in enumerate([f"{JOBS} CPU-bound jobs on {cores} CPUs", "their training alone"]):
        plain, tuned = (statistics.median(run[part] for run in runs) for runs in zip(*rounds))
        report(f"{what}, untuned", f"{plain:.1f} s")
        report("  with --tune", f"{tuned:.1f} s")
        report("  untuned / tuned", f"{plain / tuned:.2f}x", "at least 1x", plain >= tuned)
