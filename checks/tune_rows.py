"""The rows of gpu-check that measure what `gpuseat tune` gains over an unchanged script."""

from __future__ import annotations

from functools import partial
from typing import Any

from check_job import report_of
from check_table import Outcome, Rows
from checked_card import HERE, SIMULATED, Card

TARGET = 2.0


def judge(answer: Any, has_tensor_cores: bool, simulated: bool) -> Outcome:
    seen = f"{answer['speedup']:.2f}x with '{' '.join(answer['options'])}'"
    if simulated:
        return None, f"{seen}, which means nothing: simulated kernels do no work"
    if not has_tensor_cores:
        return None, f"{seen}; the card has no tensor cores"
    if answer["options"] and answer["speedup_range"] is None:
        return False, f"{seen}, but there was no time to confirm it"
    return answer["speedup"] >= TARGET, f"{seen}; the target is {TARGET}x"


def tune_row(card: Card, python: str, model: str) -> Outcome:
    # Two of these fit in the part's time.
    flags = ["--json", "--device", card.uuid, "--timeout", "30s", "--budget", "220s"]
    job = [python, str(HERE / "tune_job.py"), model, *["--small"] * SIMULATED]
    answer = report_of([card.gpuseat, "tune", *flags, "--", *job], "trials", card.log)
    return judge(answer, card.facts["mixed_dtype"] is not None, SIMULATED)


def tune_rows(card: Card, installed: dict[str, str]) -> Rows:
    python = installed.get("transformers")
    if python is None:
        return {}
    return {
        f"tune, {name}": partial(tune_row, card, python, name) for name in ("resnet-50", "gpt-2")
    }
