"""The processes that keep a seat alive after its owner has released it."""

from __future__ import annotations

import contextlib

from gpuseat._errors import Error
from gpuseat._program import ask


def _is_resource_tracker(pid: int) -> bool:
    """multiprocessing and joblib each start one with their first worker, and never stop it."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as command:
            return b".resource_tracker import main" in command.read()
    except OSError:
        return False


def end_unless_needed(seat_id: str, ledger: str) -> list[int]:
    """Ends a seat that only resource trackers keep. Returns the other processes that keep it."""
    try:
        gpus = ask("status", f"--dir={ledger}")["gpus"]
    except Error:
        return []
    pids = {pid for gpu in gpus for s in gpu["seats"] if s["id"] == seat_id for pid in s["pids"]}
    workers = sorted(pid for pid in pids if not _is_resource_tracker(pid))
    if pids and not workers:
        with contextlib.suppress(Error):  # it may have ended meanwhile
            ask("hold", f"--end={seat_id}", f"--dir={ledger}")
    return workers
