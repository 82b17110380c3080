"""Runs gpuseat end to end on this machine's GPUs, and prints a table."""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
import time
from functools import partial
from pathlib import Path
from typing import IO

from batch_check import check_batch
from check_job import report_of
from check_table import OutOfTime, Rows, Table, time_limit
from checked_card import SIMULATED, SLICE, Card
from fill import LOADERS
from overhead_rows import launch_rows, step_rows
from seat_rows import seat_rows
from speed import speed_rows
from tune_rows import tune_rows
from workload_rows import workload_rows

PARTS = ("seats", "workloads", "overhead", "batch", "speed", "tune")
PACKAGES = (*LOADERS, "cupy", "transformers")
COMPILERS = ("cc", "nvcc")
PART_SECONDS = 470  # with the cleaning up after its last row, under 8 minutes


def find_installed(pythons: list[str], log: IO[str]) -> dict[str, str]:
    """The first interpreter that has each package, and the compilers."""
    code = (
        "import json; from importlib.util import find_spec; "
        f"print(json.dumps(dict(packages=list(filter(find_spec, {PACKAGES})))))"
    )
    found = {name: path for name in COMPILERS if (path := shutil.which(name))}
    for python in pythons:
        for name in report_of([python, "-c", code], "packages", log)["packages"]:
            found.setdefault(name, python)
    return found


def make_parts(card: Card, installed: dict[str, str]) -> dict[str, Rows]:
    frameworks = {name: installed[name] for name in LOADERS if name in installed}
    seats = seat_rows(card, frameworks)
    if "cc" in installed:
        seats |= launch_rows(card)
    flags = ["--device", card.uuid, *SLICE]
    has_tensor_cores = card.facts["mixed_dtype"] is not None
    return {
        "seats": seats,
        "workloads": workload_rows(card, frameworks, installed),
        "overhead": step_rows(card, frameworks),
        "batch": {
            f"batch, {name}": partial(check_batch, card.gpuseat, flags, python, name, card.log)
            for name, python in frameworks.items()
        },
        "speed": speed_rows(card.train, frameworks, has_tensor_cores, SIMULATED),
        "tune": tune_rows(card, installed),
    }


def names(text: str, row: str) -> bool:
    return text.casefold() in row.casefold()


def choose(parts: dict[str, Rows], only: list[str], texts: list[str]) -> dict[str, Rows]:
    """The parts that have rows which --only and --row ask for."""
    chosen = {
        part: {
            what: row
            for what, row in parts[part].items()
            if any(names(text, what) for text in texts or [""])
        }
        for part in only or PARTS
    }
    for text in texts:
        if not any(names(text, what) for rows in chosen.values() for what in rows):
            raise RuntimeError(f"no row has '{text}' in its name; --list shows them")
    if not any(chosen.values()):
        raise RuntimeError("nothing that these rows need is installed; name a --python that has it")
    return {part: rows for part, rows in chosen.items() if rows}


def check(arguments: argparse.Namespace, log: IO[str]) -> bool:
    started = time.monotonic()
    table = Table(log)
    try:
        with time_limit(arguments.time_limit):
            card = Card(arguments.gpuseat, log)
            installed = find_installed(arguments.python or [sys.executable], log)
    except OutOfTime:
        raise RuntimeError("'gpuseat status' or a --python gave no answer in time") from None
    table.say(f"Checking on a {'simulated ' if SIMULATED else ''}{card.facts['name']}")
    for name in (*PACKAGES, *COMPILERS):
        if name not in installed:
            table.say(f"{name} is not installed, so the rows that need it are left out")

    only = arguments.only or []
    if SIMULATED and not (only or arguments.row or arguments.list):
        table.say("On the simulator, parts other than seats are checked only if --only names them")
        only = ["seats"]
    for part, rows in choose(make_parts(card, installed), only, arguments.row or []).items():
        table.say(f"[{part}]")
        if arguments.list:
            print(*rows, sep="\n")
            continue
        # The first part also pays for the start.
        table.run_part(rows, started + arguments.time_limit - time.monotonic())
        table.say(f"[{part}] took {time.monotonic() - started:.0f} s")
        started = time.monotonic()
    if table.failures:
        table.say(f"Rows that failed: {table.failures}. Their messages are in {arguments.log}")
    return table.failures == 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    add = parser.add_argument
    add("--gpuseat", required=True, metavar="PROGRAM", help="the program to check")
    add("--python", action="append", help="look for frameworks here; repeatable")
    add("--log", type=Path, default=Path("gpu-check.log"), help="the table and the jobs' messages")
    add("--only", action="append", choices=PARTS, help="only this part; repeatable")
    add("--row", action="append", metavar="TEXT", help="only rows named with TEXT; repeatable")
    add("--list", action="store_true", help="name the rows, and run none")
    add("--time-limit", type=int, default=PART_SECONDS, metavar="SECONDS", help="for each part")
    arguments = parser.parse_args()
    if not 0 < arguments.time_limit <= 86400:
        parser.error("--time-limit must be from 1 to 86400 seconds")
    program = shutil.which(arguments.gpuseat)
    if program is None:
        parser.error(f"there is no program {arguments.gpuseat}; name one with --gpuseat")
    arguments.gpuseat = os.path.abspath(program)
    if arguments.list:
        arguments.log = Path(os.devnull)  # the last run's log stays
    return arguments


def main() -> None:
    arguments = parse_arguments()
    # A user's own settings would change what the checks ask for.
    for name in ("GPUS", "DEVICE", "MEMORY", "MODEL", "MIN_MEMORY", "MIN_CC", "MAX_GPUS_PER_USER"):
        os.environ[f"GPUSEAT_{name}"] = "none"
    for name in ("TUNE", "XLA", "PRECISION", "DETERMINISTIC", "COMPILE", "LOADER_WORKERS"):
        os.environ[f"GPUSEAT_{name}"] = "none"
    for name in ("CHANNELS_LAST", "FUSED_OPTIMIZER", "CUDNN_BENCHMARK"):
        os.environ[f"GPUSEAT_{name}"] = "none"
    # Leaving by an exception ends the running row's processes.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        arguments.log.parent.mkdir(parents=True, exist_ok=True)
        with arguments.log.open("w", errors="replace") as log:
            sys.exit(not check(arguments, log))
    except (OSError, RuntimeError) as error:
        sys.exit(f"gpu-check: {error}")


if __name__ == "__main__":
    main()
