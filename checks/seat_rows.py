"""The rows of gpu-check for placement, the cap and the hand-over of a seat."""

from __future__ import annotations

import sys
import time
from contextlib import ExitStack
from functools import partial

from check_table import Outcome, Rows
from checked_card import CAP_MIB, HERE, Card, Command, DriverCount, fills_slice, measure_in_slice
from cuda_client import MIB

# What gpuseat may count for an empty context beyond the driver's figure, where it can read that.
CONTEXT_SLACK_MIB = 64


def client(expression: str, before: str = "pass") -> Command:
    """A job that needs only the driver. It prints the expression, then waits."""
    code = (
        f"import json, os, sys, time; sys.path.insert(0, {str(HERE)!r}); {before}; "
        "from cuda_client import Gpu; "
        f"print(json.dumps({expression}), flush=True); sys.stdin.read()"
    )
    return [sys.executable, "-c", code]


def placement(card: Card) -> Outcome:
    card.settle()
    seen = []
    with ExitStack() as jobs:
        for _ in card.free:
            job = jobs.enter_context(
                card.run_anywhere([], client("dict(uuids=Gpu().visible_uuids())"))
            )
            seen.append(job.report("uuids")["uuids"])
    expected = [[gpu["uuid"][4:]] for gpu in card.free]
    different = len({uuid for uuids in seen for uuid in uuids})
    return sorted(seen) == sorted(expected), f"jobs: {len(seen)}; different GPUs: {different}"


def overwritten_mask(card: Card) -> Outcome:
    overwrite = "os.environ['CUDA_VISIBLE_DEVICES'] = '0'"
    with card.run([], client("dict(uuids=Gpu().visible_uuids())", overwrite)) as job:
        seen = job.report("uuids")["uuids"]
    return seen == [card.uuid[4:]], f"a mask of 0 on GPU {card.facts['index']}"


def context(card: Card) -> Outcome:
    report, count = measure_in_slice(
        card, client("dict(sizes=Gpu().free_and_total_mib())"), "sizes"
    )
    (seat,) = count.seats
    counted = (seat["memory_used"] or 0) // MIB
    passed = report["sizes"][1] == CAP_MIB and 0 < count.mib <= counted
    seen = f"gpuseat counts {counted} MiB; {count}"
    if card.ask("config", "settings")["context_memory"]["source"] != "default":
        seen += "; context_memory is set"
    elif count.process_mib:
        passed &= counted <= count.mib + CONTEXT_SLACK_MIB
    return passed, seen


def two_slices(card: Card) -> Outcome:
    """Both fill their slices together. Each must be stopped by its own cap, not by the other."""
    count = DriverCount(card)
    share, fill = ["--memory", "45%"], client("dict(mib=Gpu().fill())")
    with card.run(share, fill) as first, card.run(share, fill) as second:
        got = [job.report("mib")["mib"] for job in (first, second)]
        count.sample()
    caps = [seat["memory"] // MIB for seat in count.seats]
    passed = (
        len(caps) == 2
        and all(seat["refusals"] for seat in count.seats)
        and all(cap - 1024 <= mib <= cap for mib, cap in zip(got, caps))
        and sum(got) <= count.mib <= sum(caps)
    )
    return passed, f"got {got[0]} and {got[1]} MiB of {max(caps)} each; {count}"


def hand_over(card: Card) -> Outcome:
    """The driver frees a killed job's memory late, and the next job needs all of it at once."""
    card.settle()
    mib = card.status()["memory_free"] // MIB * 3 // 4
    take = client(
        f"dict(started=started, took=Gpu().allocate({mib}) is not None)",
        before="started = time.time()",
    )
    with card.run([], take) as holder:
        if not holder.report("took")["took"]:
            return False, f"the first job did not get {mib} MiB of a whole GPU"
        with card.run([], take) as waiter:
            while waiter.process.pid not in [job["pid"] for job in card.ask("status", "waiting")]:
                if waiter.process.poll() is not None or '"took"' in waiter.read():
                    return False, "the second job did not wait for the first"
                time.sleep(0.05)
            killed = time.time()
            holder.process.kill()
            report = waiter.report("took")
    seen = f"the next job began after {1000 * (report['started'] - killed):.0f} ms"
    if not report["took"]:
        return False, f"{seen}, but could not get the {mib} MiB that the killed one had"
    return True, f"{seen}, and got the {mib} MiB that the killed one had"


def seat_rows(card: Card, frameworks: dict[str, str]) -> Rows:
    """`frameworks` has the interpreter of each installed one."""
    rows: Rows = {
        "placement": partial(placement, card),
        "overwritten mask": partial(overwritten_mask, card),
        "context": partial(context, card),
        "cap, plain memory": partial(fills_slice, card, 0.8, client("dict(mib=Gpu().fill())")),
        "cap, stream-ordered": partial(
            fills_slice, card, 0.8, client("dict(mib=Gpu().fill(pooled=True))")
        ),
        "two slices at once": partial(two_slices, card),
        "hand-over after kill -9": partial(hand_over, card),
    }
    for name, python in frameworks.items():
        fill: Command = [python, HERE / "fill.py", name]
        # The others' pools leave room for an estimated context and for libraries' handles.
        least = {"torch": 0.75}.get(name, 0.7)
        for mode in ("growth", "preallocate"):
            rows[f"cap, {name}, {mode}"] = partial(
                fills_slice, card, least, fill, ["--alloc", mode]
            )
    return rows
