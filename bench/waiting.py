"""What the queue costs: handing a seat over, waiting, and launching among many seats."""

from __future__ import annotations

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machine import TRUE, Machine, report


def next_stamp(job: subprocess.Popen[str]) -> int:
    assert job.stdout is not None
    return int(job.stdout.readline())


@contextmanager
def crowd(machine: Machine, requests: list[list[str]], waiting: int) -> Iterator[list[int]]:
    """Starts a job that never ends for each request, until `waiting` of them are in line."""
    jobs = [
        subprocess.Popen([machine.gpuseat, "run", "-q", *flags, "sleep", "1d"], env=machine.env)
        for flags in requests
    ]
    try:
        while True:
            status = json.loads(machine.output(machine.gpuseat, "status", "--json"))
            pids = {seat["pid"] for gpu in status["gpus"] for seat in gpu["seats"]}
            pids |= {waiter["pid"] for waiter in status["waiting"]}
            if len(status["waiting"]) == waiting and all(job.pid in pids for job in jobs):
                break
            time.sleep(0.2)
        yield [job.pid for job in jobs]
    finally:
        for job in jobs:
            job.kill()
        for job in jobs:
            job.wait()


def hand_over_microseconds(machine: Machine) -> float:
    """From a job's last statement to the first of the job that waited for its seat."""
    command: list[str | Path] = [machine.gpuseat, "run", machine.program("stamp")]
    running = machine.start(*command)
    next_stamp(running)
    gaps = []
    for _ in range(100):
        waiting = machine.start(*command)
        assert waiting.stderr is not None and running.stdin is not None
        waiting.stderr.readline()
        time.sleep(0.01)
        running.stdin.close()
        gaps.append(next_stamp(waiting) - next_stamp(running))
        running.wait()
        running = waiting
    running.communicate()
    return statistics.median(gaps) / 1000


def processor_seconds(pids: list[int]) -> float:
    threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def measure_waiters(machine: Machine, what: str, requests: list[list[str]]) -> None:
    with crowd(machine, [[]] * 8, 0), crowd(machine, requests, len(requests)) as pids:
        time.sleep(5)
        before, started = processor_seconds(pids), time.monotonic()
        time.sleep(15)
        load = 100 * (processor_seconds(pids) - before) / (time.monotonic() - started)
    report(f"500 waiters, {what}", f"{load:.2f}% of a core", "under 2%", load < 2)


def measure(machine: Machine) -> None:
    (launch,) = machine.time(500, [machine.gpuseat, "run", TRUE])
    with crowd(machine, [[]] * 7, 0):
        gap = hand_over_microseconds(machine)
    launches = gap / launch.microseconds
    report("freed seat to the next job's main()", f"{gap:.0f} us")
    report("  in launch times", f"{launches:.2f}", "under 3", launches < 3)

    measure_waiters(machine, "alike", [[]] * 500)
    mixed = [["-n", str(1 + i % 4), "-m", f"{1 + i * 37 % 79}G"] for i in range(500)]
    measure_waiters(machine, "316 different requests", mixed)

    times = {}
    for seats in (100, 1000):
        with crowd(machine, [["-m", "100M"]] * seats, 0):
            (timing,) = machine.time(200, [machine.gpuseat, "run", "-q", "-m", "100M", TRUE])
        times[seats] = timing.microseconds
        report(f"launch among {seats} seats", f"{timing.microseconds:.0f} us")
    growth = times[1000] / times[100]
    report("  with ten times the seats", f"{growth:.1f}x", "at most 10x", growth <= 10)
