"""Runs code as soon as a module has been imported, without importing it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class ImportWatch:
    """Calls `action` with each of the names that is imported, by now or before stop()."""

    def __init__(self, names: Sequence[str], action: Callable[[str], None]) -> None:
        self._action = action
        self._awaited = {name for name in names if sys.modules.get(name) is None}
        sys.meta_path.insert(0, self)
        for name in names:
            if name not in self._awaited:
                action(name)

    def stop(self) -> None:
        self._awaited.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._awaited:
            return None
        from importlib.util import find_spec

        self._awaited.remove(name)  # or the search would come back here
        try:
            spec = find_spec(name)
        finally:
            self._awaited.add(name)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and name in self._awaited:
                    self._awaited.remove(name)
                    self._action(name)

            spec.loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec
