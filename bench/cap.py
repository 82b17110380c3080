"""What the shim adds to allocations, kernel launches and the start of a process."""

from __future__ import annotations

import json
import statistics
from pathlib import Path

from machine import TRUE, Command, Machine, report

CASES = {"64 KiB": ("plain", 64 << 10), "2 MiB": ("plain", 2 << 20), "pooled": ("pooled", 64 << 10)}


def added_nanoseconds(machine: Machine, case: str, threads: int, live: int) -> tuple[float, float]:
    """What the shim adds to a pair, and what the simulator alone takes."""
    kind, size = CASES[case]
    bare: Command = [machine.program("driver_calls"), kind, str(size), str(threads), str(live)]
    capped: Command = [machine.gpuseat, "run", "--memory", "40G", *bare]
    pairs = [(float(machine.output(*capped)), float(machine.output(*bare))) for _ in range(7)]
    with_shim, without = (statistics.median(times) for times in zip(*pairs))
    return with_shim - without, without


def measure_start(machine: Machine) -> None:
    holder = machine.start(machine.gpuseat, "hold", "--memory", "8G")
    assert holder.stdout is not None
    seat = [
        f"{name}={value}" for name, value in json.loads(holder.stdout.readline())["env"].items()
    ]
    empty = [word for word in seat if not word.startswith("LD_PRELOAD=")]
    empty.append(f"LD_PRELOAD={machine.program('libempty_preload.so')}")
    ours, baseline = machine.time(3000, [*seat, TRUE], [*empty, TRUE])
    holder.communicate()
    ratio = ours.microseconds / baseline.microseconds
    report("start of a process in a seat", f"{ours.microseconds:.0f} us")
    report("  over that under an empty library", f"{ratio:.2f}x", "at most 1.15x", ratio <= 1.15)


def measure(machine: Machine) -> None:
    for case in CASES:
        for threads, live in ((1, 1000), (8, 1000), (1, 1_000_000)):
            added, bare = added_nanoseconds(machine, case, threads, live)
            what = f"added to a pair: {case}, {threads} thread(s), {live} live"
            report(what, f"{added:.0f} ns to {bare:.0f}", "at most 200 ns", added <= 200)

    library = Path(
        machine.output(machine.gpuseat, "run", machine.program("driver_calls"), "launch").strip()
    )
    report(
        "a kernel launch goes straight to", library.name, "nothing added", "libcuda" in library.name
    )
    measure_start(machine)
