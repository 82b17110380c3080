"""Checks `gpuseat batch` with a real framework, against plain runs of the same script."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from check_job import find_report

JOB = Path(__file__).resolve().parent / "batch_job.py"
# The name in batch_job.py of each framework's trainer.
TRAINERS = {"torch": "torch", "tensorflow": "keras", "jax": "jax"}


class Trainer:
    """One of batch_job.py's trainers, in the seat that `flags` ask for."""

    def __init__(
        self, gpuseat: Sequence[str], flags: Sequence[str], python: str, trainer: str, log: Any
    ) -> None:
        self._gpuseat = gpuseat
        self._flags = flags
        self._job = [python, str(JOB), trainer]
        self._log = log

    def search(self) -> Any:
        command = [
            *self._gpuseat,
            "batch",
            "--json",
            "--headroom=0",
            "--trial-steps=3",
            *self._flags,
            "--",
        ]
        printed = subprocess.check_output([*command, *self._job, "{}"], stderr=self._log)
        result = find_report(printed.decode(errors="replace"), "trials")
        logs = [Path(trial["log"]) for trial in result["trials"] if trial["log"]]
        for log in logs:
            log.unlink()
        if logs:
            logs[0].parent.rmdir()
        return result

    def runs_at(self, size: int) -> bool:
        command = [*self._gpuseat, "run", *self._flags, "--", *self._job, str(size)]
        return subprocess.run(command, stdout=self._log, stderr=self._log).returncode == 0


def check_batch(
    gpuseat: str, flags: Sequence[str], python: str, framework: str, log: IO[str]
) -> tuple[bool, str]:
    """Passes if the answer runs, and a size just over 5% larger does not."""
    trainer = Trainer([gpuseat], flags, python, TRAINERS[framework], log)
    result = trainer.search()
    answer = result["batch_size"]
    larger = answer * 20 // 19 + 1
    outcomes = {size: trainer.runs_at(size) for size in (answer, larger)}
    seen = ", ".join(f"{size} {'runs' if ran else 'fails'}" for size, ran in outcomes.items())
    passed = outcomes[answer] and not outcomes[larger]
    return passed, f"{answer} after {len(result['trials'])} trials; {seen}"
