"""Runs the rows of gpu-check, each within a time limit, and prints a line for each."""

from __future__ import annotations

import ctypes
import os
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Callable

# Whether it passed (None for a figure that has no target), and what was seen.
Outcome = tuple["bool | None", str]
Rows = dict[str, Callable[[], Outcome]]
PR_SET_CHILD_SUBREAPER = 36
CLEAN_UP_SECONDS = 5


class OutOfTime(BaseException):
    """Not an Exception, so that no row catches it by mistake."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGALRM, interrupt)
    # It repeats, because cleaning up after one wait can wait again.
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def own_children() -> set[int]:
    children = set()
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((path / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.add(int(path.name))
    return children


class Descendants:
    """The processes that this one starts from now on, even those that leave their parents."""

    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self._inherited = own_children()  # such as the tee of `> >(tee FILE)`

    def end(self) -> None:
        """Each one that dies hands us its children. One stuck in the driver is not waited for."""
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        while (children := own_children() - self._inherited) and time.monotonic() < deadline:
            for pid in children:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, os.WNOHANG)
            time.sleep(0.01)


class Table:
    """The results, on standard output and in the log. Whatever a row does, the next one runs."""

    def __init__(self, log: IO[str]) -> None:
        self.failures = 0
        self._log = log
        self._descendants = Descendants()

    def say(self, line: str) -> None:
        line = "".join(letter if letter.isprintable() else " " for letter in line)
        print(line, file=self._log, flush=True)
        print(line, flush=True)

    def run_part(self, rows: Rows, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        width = max(map(len, rows), default=0) + 2
        for done, (what, row) in enumerate(rows.items()):
            print(f"\n== {what}", file=self._log, flush=True)
            left = deadline - time.monotonic()
            outcome: Outcome = False, "not run: the part's time is up; run it alone with --row"
            if left > 0:
                # At most a third of the part, unless its equal share of the rest is more.
                outcome = self._run_row(row, min(left, max(seconds / 3, left / (len(rows) - done))))
            passed, seen = outcome
            self.failures += passed is False
            verdict = {True: "pass", False: "FAIL", None: ""}[passed]
            self.say(f"{what:{width}}{verdict:6}{seen}")

    def _run_row(self, row: Callable[[], Outcome], seconds: float) -> Outcome:
        try:
            with time_limit(seconds):
                return row()
        except OutOfTime:
            traceback.print_exc(file=self._log)
            return False, f"stopped after {seconds:.0f} s"
        except Exception as error:
            traceback.print_exc(file=self._log)
            if isinstance(error, RuntimeError):
                return False, str(error)
            return False, f"{type(error).__name__}: {error}"
        finally:
            self._descendants.end()
