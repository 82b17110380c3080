"""Changes to the process's environment that can be taken back."""

from __future__ import annotations

import os


def _put(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class EnvironmentChange:
    def __init__(self) -> None:
        self._before: dict[str, str | None] = {}
        self._after: dict[str, str | None] = {}

    def set(self, name: str, value: str | None) -> None:
        """None removes the variable."""
        self._before.setdefault(name, os.environ.get(name))
        self._after[name] = value
        _put(name, value)

    def undo(self) -> None:
        """A variable that somebody has changed since keeps their value."""
        while self._after:
            name, value = self._after.popitem()
            before = self._before.pop(name)
            if os.environ.get(name) == value:
                _put(name, before)
