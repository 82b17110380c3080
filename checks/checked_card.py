"""The card that gpu-check runs its jobs on, and the driver's count of their memory."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

from check_job import Job, find_report, start
from check_table import Outcome
from cuda_client import MIB

HERE = Path(__file__).resolve().parent
CAP_MIB = 4096
SLICE = ["--memory", f"{CAP_MIB}M"]
SIMULATED = "GPUSIM_STATE" in os.environ
Command = Sequence["str | Path"]


class Card:
    """The largest free GPU."""

    def __init__(self, gpuseat: str, log: IO[str]) -> None:
        self.gpuseat = gpuseat
        self.log = log
        gpus = self.ask("status", "gpus")
        print(gpus, file=log, flush=True)
        self.free = [gpu for gpu in gpus if gpu["free"]]
        if not self.free:
            raise RuntimeError("no GPU is free; see 'gpuseat status'")
        self.facts = max(self.free, key=lambda gpu: (gpu["memory_total"], gpu["index"]))
        self.uuid: str = self.facts["uuid"]
        self._idle_mib: int = self.facts["memory_used"] // MIB

    def ask(self, command: str, key: str) -> Any:
        """One field of a gpuseat command's JSON."""
        words = [self.gpuseat, command, "--json"]
        result = subprocess.run(words, capture_output=True, text=True, errors="replace")
        report = find_report(result.stdout, key)
        if report is None:
            raise RuntimeError(f"'gpuseat {command}' failed: {result.stdout}{result.stderr}")
        return report[key]

    def status(self) -> Any:
        (card,) = (gpu for gpu in self.ask("status", "gpus") if gpu["uuid"] == self.uuid)
        return card

    def settle(self) -> int:
        """Waits for the driver to free the last job's memory, and gives the MiB still in use."""
        deadline = time.monotonic() + 5
        while (used := self.status()["memory_used"] // MIB) > self._idle_mib:
            if time.monotonic() > deadline:
                break
            time.sleep(0.05)
        self._idle_mib = int(used)
        return self._idle_mib

    def run_anywhere(self, flags: Sequence[str], command: Command) -> AbstractContextManager[Job]:
        return start([self.gpuseat, "run", "--timeout", "30s", *flags, "--", *command], self.log)

    def run(self, flags: Sequence[str], command: Command) -> AbstractContextManager[Job]:
        return self.run_anywhere(["--device", self.uuid, *flags], command)

    def train(self, flags: Sequence[str], command: Command) -> Any:
        """Runs train.py to its end, and gives its report."""
        with self.run(flags, command) as job:
            job.finish()
            return job.report("seconds")


class DriverCount:
    """The most that the driver has counted for the jobs started on the card after this.

    In a container NVML lists the host's pids, or none. How far the card's used memory has risen
    then stands in for the processes' own figures.
    """

    def __init__(self, card: Card) -> None:
        self._card = card
        self._before = card.settle()
        self._next_sample = 0.0
        self.card_mib = 0
        self.process_mib = 0
        self.seats: list[Any] = []

    def sample(self) -> None:
        status = self._card.status()
        self.seats = status["seats"] or self.seats
        seated = [process for process in status["processes"] if process["seat"] is not None]
        self.process_mib = max(self.process_mib, sum(p["memory"] or 0 for p in seated) // MIB)
        self.card_mib = max(self.card_mib, status["memory_used"] // MIB - self._before)
        self._next_sample = time.monotonic() + 0.25

    def sample_now_and_then(self) -> None:
        if time.monotonic() >= self._next_sample:
            self.sample()

    @property
    def mib(self) -> int:
        return self.process_mib or self.card_mib

    def __str__(self) -> str:
        if self.process_mib:
            return f"the driver counts {self.process_mib} (the card rose by {self.card_mib})"
        return f"the driver counts {self.card_mib} (for the card, as no pid matches)"


def measure_in_slice(
    card: Card, command: Command, key: str, flags: Sequence[str] = ()
) -> tuple[Any, DriverCount]:
    """Runs a job that prints a report while it holds its memory."""
    count = DriverCount(card)
    with card.run([*SLICE, *flags], command) as job:
        report = job.report(key, count.sample_now_and_then)
        count.sample()
        job.finish()
    return report, count


def with_results(passed: bool, seen: str, correct: bool) -> Outcome:
    """Adds whether a job's kernels computed what they should."""
    if SIMULATED:
        return passed, f"{seen}; simulated results are not compared"
    if not correct:
        return False, f"{seen}; its results are wrong"
    return passed, f"{seen}; its results are right"


def fills_slice(card: Card, least: float, command: Command, flags: Sequence[str] = ()) -> Outcome:
    """The job gets at least that share of its slice, and the driver's count stays within it."""
    report, count = measure_in_slice(card, command, "mib", flags)
    if not count.process_mib:
        least -= 0.05  # gpuseat cannot measure the context either, and its estimate is generous
    passed = least * CAP_MIB <= report["mib"] <= count.mib <= CAP_MIB
    seen = f"got {report['mib']} MiB of {CAP_MIB}; {count}"
    if "correct" in report:
        return with_results(passed, seen, report["correct"])
    return passed, seen
