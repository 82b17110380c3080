"""What a sweep adds to each job, against GNU parallel, and how that grows with the file."""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path

from machine import TRUE, Machine, Timing, report


def job_file(machine: Machine, count: int) -> Path:
    path = machine.scratch / f"jobs-{count}"
    path.write_text("".join(f"{TRUE} train.py --seed {seed}\n" for seed in range(count)))
    return path


def time_sweep(machine: Machine, count: int) -> Timing:
    logs = tempfile.mkdtemp(dir=machine.scratch)
    flags = ["--quiet", "--jobs", "8", "--logs", logs]
    return machine.time(1, [machine.gpuseat, "sweep", *flags, job_file(machine, count)])[0]


def time_parallel(machine: Machine, count: int) -> Timing:
    """At its fastest: with the same shell, and neither a job log nor results to keep."""
    command = ["PARALLEL_SHELL=/bin/sh", "/usr/bin/parallel", "--jobs", "8", "::::"]
    return machine.time(1, [*command, job_file(machine, count)])[0]


def measure(machine: Machine) -> None:
    # As many jobs in small sweeps as in the large one, on both sides of it, so that drift cancels.
    small = [time_sweep(machine, 1000).microseconds for _ in range(5)]
    large = time_sweep(machine, 10_000)
    small += [time_sweep(machine, 1000).microseconds for _ in range(5)]
    parallel = time_parallel(machine, 1000).microseconds
    thousand = statistics.mean(small)

    report("GNU parallel, each of 1,000 empty jobs", f"{parallel / 1000:.0f} us")
    report("gpuseat sweep, the same", f"{thousand / 1000:.0f} us")
    ratio = thousand / parallel
    report("  against GNU parallel", f"{ratio:.2f}x", "at most 1x", ratio <= 1)
    growth = large.microseconds / thousand
    report("10,000 jobs against 1,000", f"{growth:.1f}x", "at most 11x", growth <= 11)
    peak = large.peak_mib
    report("  peak memory of its largest process", f"{peak:.1f} MiB", "under 32 MiB", peak < 32)
