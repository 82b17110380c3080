"""Starts the processes that gpu-check measures, and finds their reports among their messages."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Callable


def find_report(text: str, key: str) -> Any:
    """The first JSON object that has this key, or None. Libraries print around it as they like."""
    for brace in re.finditer(r'\{\s*"', text):
        with suppress(ValueError):
            found, _ = json.JSONDecoder().raw_decode(text, brace.start())
            if key in found:
                return found
    return None


class Job:
    """A process whose output is copied to the log. Most jobs stay until their input ends."""

    def __init__(self, process: subprocess.Popen[bytes], output: IO[str], log: IO[str]) -> None:
        self.process = process
        self.printed = ""
        self._output = output
        self._log = log

    def read(self) -> str:
        """All that it has printed so far."""
        text = self._output.read()
        self._log.write(text)
        self._log.flush()
        self.printed += text
        return self.printed

    def report(self, key: str, meanwhile: Callable[[], object] = lambda: None) -> Any:
        """Waits for it to print a JSON object with this key."""
        while True:
            ended = self.process.poll() is not None
            if (found := find_report(self.read(), key)) is not None:
                return found
            if ended:
                raise self._failure()
            meanwhile()
            time.sleep(0.005)

    def end_input(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.close()

    def finish(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Ends its input, and waits for it to succeed."""
        self.end_input()
        while self.process.poll() is None:
            self.read()
            meanwhile()
            time.sleep(0.005)
        self.read()
        if self.process.returncode != 0:
            raise self._failure()

    def _failure(self) -> RuntimeError:
        status = self.process.wait()
        how = f"exited with status {status}"
        if status < 0:
            how = f"died of signal {-status}"
        elif status == 0:
            how = "ended without a report"
        lines = self.printed.strip().splitlines() or ["it printed nothing"]
        errors = [line for line in lines if "Error: " in line]  # advice may follow a traceback
        return RuntimeError(f"the job {how}: {(errors or lines)[-1][:200]}")


@contextmanager
def start(command: Sequence[str | Path], log: IO[str]) -> Iterator[Job]:
    print("$", *command, file=log, flush=True)
    # A file, unlike a pipe, never blocks the job, and needs no end from the job's children.
    with tempfile.NamedTemporaryFile("ab") as sink, open(sink.name, errors="replace") as output:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sink, stderr=sink)
        job = Job(process, output, log)
        try:
            yield job
        finally:
            process.kill()
            job.end_input()
            job.read()


def output_of(command: Sequence[str | Path], log: IO[str]) -> str:
    with start(command, log) as job:
        job.finish()
        return job.printed


def report_of(command: Sequence[str | Path], key: str, log: IO[str]) -> Any:
    with start(command, log) as job:
        job.finish()
        return job.report(key)
