"""Runs gpuseat end to end on this machine's GPUs, and prints a table. See scripts/gpu-check."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Callable

from batch_check import check_batch
from cuda_client import MIB
from fill import LOADERS
from speed import Outcome, speed_rows

HERE = Path(__file__).resolve().parent
CAP_MIB = 4096
PARTS = ("seats", "batch", "speed")
SLICE = ["--memory", f"{CAP_MIB}M"]
SIMULATED = "GPUSIM_STATE" in os.environ


class Checks:
    def __init__(self, gpuseat: str) -> None:
        self.gpuseat = gpuseat
        self.free = [gpu for gpu in self.status() if gpu["free"]]
        if not self.free:
            sys.exit("gpu-check needs a free GPU; see 'gpuseat status'")
        self.card = max(self.free, key=lambda gpu: (gpu["memory_total"], gpu["index"]))
        self.on_card = ["--device", self.card["uuid"]]

    def status(self) -> Any:
        return json.loads(subprocess.check_output([self.gpuseat, "status", "--json"]))["gpus"]

    def card_use_mib(self) -> int:
        """By the driver's own count."""
        (card,) = (gpu for gpu in self.status() if gpu["uuid"] == self.card["uuid"])
        return int(card["memory_used"]) // MIB

    def settled_use_mib(self) -> int:
        time.sleep(0.5)  # the driver frees a dead process's memory late
        return self.card_use_mib()

    @contextmanager
    def job(self, flags: list[str], command: list[str]) -> Iterator[Any]:
        """Gives the JSON line that a job prints, and keeps the job running meanwhile."""
        pipe = subprocess.PIPE
        run = ["timeout", "150", self.gpuseat, "run", "--timeout", "20s", *flags, "--", *command]
        with subprocess.Popen(run, stdin=pipe, stdout=pipe, stderr=self.log, text=True) as job:
            assert job.stdout is not None
            if line := job.stdout.readline():
                yield json.loads(line)
        if job.returncode != 0 or not line:
            raise RuntimeError(f"the job exited with status {job.returncode}")

    def client(self, flags: list[str], expression: str, before: str = "pass") -> Any:
        code = (
            f"import json, os, sys; sys.path.insert(0, {str(HERE)!r}); {before}; "
            "from cuda_client import Gpu; "
            f"print(json.dumps({expression}), flush=True); sys.stdin.read()"
        )
        return self.job(flags, [sys.executable, "-c", code])

    def placement(self) -> Outcome:
        with ExitStack() as jobs:
            seen = [jobs.enter_context(self.client([], "Gpu().visible_uuids()")) for _ in self.free]
        expected = [[gpu["uuid"][4:]] for gpu in self.free]
        return sorted(seen) == sorted(expected), f"{len(seen)} jobs on {len(expected)} free GPUs"

    def overwritten_mask(self) -> Outcome:
        overwrite = "os.environ['CUDA_VISIBLE_DEVICES'] = '0'"
        with self.client(self.on_card, "Gpu().visible_uuids()", overwrite) as seen:
            return seen == [self.card["uuid"][4:]], f"a mask of 0 on GPU {self.card['index']}"

    def context(self) -> Outcome:
        before = self.settled_use_mib()
        with self.client(self.on_card + SLICE, "Gpu().free_and_total_mib()") as (free, total):
            real = self.card_use_mib() - before
        estimate = total - free
        return total == CAP_MIB and real <= estimate, f"{real} MiB, counted as {estimate}"

    def cap(self, start: Callable[[], Any], least_mib: float) -> Outcome:
        before = self.settled_use_mib()
        with start() as report:
            real = self.card_use_mib() - before
        passed = report["mib"] >= least_mib and report["mib"] <= real <= CAP_MIB
        return passed, f"got {report['mib']} MiB of {CAP_MIB}; the driver counts {real}"

    def driver_cap(self, pooled: bool) -> Outcome:
        fill = f"{{'mib': Gpu().fill({pooled})}}"
        return self.cap(partial(self.client, self.on_card + SLICE, fill), 0.8 * CAP_MIB)

    def framework_cap(self, python: str, name: str, mode: str) -> Outcome:
        flags = [*self.on_card, *SLICE, "--alloc", mode]
        command = [python, str(HERE / "fill.py"), name]
        return self.cap(partial(self.job, flags, command), 0.75 * CAP_MIB)

    def launch_time(self) -> Outcome:
        self.settled_use_mib()
        times = []
        for _ in range(9):
            started = time.perf_counter()
            subprocess.run([self.gpuseat, "run", "--timeout", "20s", "true"], check=True)
            times.append(time.perf_counter() - started)
        return None, f"{1000 * statistics.median(times):.1f} ms for 'gpuseat run true'"

    def trained(self, flags: list[str], command: list[str]) -> Any:
        with self.job(self.on_card + flags, command) as report:
            return report

    def seat_rows(self, pythons: dict[str, str]) -> dict[str, Callable[[], Outcome]]:
        checks: dict[str, Callable[[], Outcome]] = {
            "placement": self.placement,
            "overwritten mask": self.overwritten_mask,
            "context": self.context,
            "cap, plain memory": partial(self.driver_cap, False),
            "cap, stream-ordered": partial(self.driver_cap, True),
            "launch time": self.launch_time,
        }
        for name, python in pythons.items():
            for mode in ("growth", "preallocate"):
                checks[f"cap, {name}, {mode}"] = partial(self.framework_cap, python, name, mode)
        return checks

    def batch(self, python: str, name: str) -> Outcome:
        return check_batch(self.gpuseat, self.on_card + SLICE, python, name, self.log)

    def run(self, pythons: dict[str, str], only: str | None, log_path: Path) -> bool:
        parts = [only] if only else PARTS[:1] if SIMULATED else PARTS
        if only is None and SIMULATED:
            print("On the simulator, batch and speed are checked only if --only names them")
        checks = self.seat_rows(pythons) if "seats" in parts else {}
        if "batch" in parts:
            for name, python in pythons.items():
                checks[f"batch, {name}"] = partial(self.batch, python, name)
        if "speed" in parts:
            has_tensor_cores = self.card["mixed_dtype"] is not None
            checks |= speed_rows(self.trained, pythons, has_tensor_cores, SIMULATED)

        width = max(map(len, checks), default=0) + 2
        all_passed = bool(checks)
        with log_path.open("w") as self.log:
            for what, check in checks.items():
                try:
                    passed, seen = check()
                except (RuntimeError, subprocess.CalledProcessError) as error:
                    passed, seen = False, f"{error}; see {log_path}"
                all_passed &= passed is not False
                verdict = {True: "pass", False: "FAIL", None: ""}[passed]
                print(f"{what:{width}}{verdict:6}{seen}", flush=True)
        return all_passed


def has_module(python: str, name: str) -> bool:
    find = f"import importlib.util as u, sys; sys.exit(u.find_spec({name!r}) is None)"
    return subprocess.run([python, "-c", find]).returncode == 0


def find_frameworks(pythons: list[str]) -> dict[str, str]:
    """The first interpreter that has each."""
    found = {}
    for name in LOADERS:
        if python := next((python for python in pythons if has_module(python, name)), None):
            found[name] = python
        else:
            print(f"{name} is not installed, so it is not checked")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("--gpuseat", required=True, help="the program to check")
    parser.add_argument("--python", action="append", help="look for frameworks here; repeatable")
    parser.add_argument(
        "--log", type=Path, default=Path("gpu-check.log"), help="the jobs' messages"
    )
    parser.add_argument("--only", choices=PARTS, help="only these rows")
    arguments = parser.parse_args()

    # A user's habits would change what the checks ask for.
    for name in ("GPUS", "DEVICE", "MEMORY", "MODEL", "MIN_MEMORY", "MIN_CC", "MAX_GPUS_PER_USER"):
        os.environ[f"GPUSEAT_{name}"] = "none"
    for name in ("TUNE", "XLA", "PRECISION", "DETERMINISTIC"):
        os.environ[f"GPUSEAT_{name}"] = "none"
    try:
        checks = Checks(arguments.gpuseat)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    kind = "simulated " if SIMULATED else ""
    print(f"Checking on a {kind}{checks.card['name']}")
    pythons = find_frameworks(arguments.python or [sys.executable])
    sys.exit(0 if checks.run(pythons, arguments.only, arguments.log) else 1)


if __name__ == "__main__":
    main()
