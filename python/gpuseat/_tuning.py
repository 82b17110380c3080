"""Applies a claim's tuning options to the running process, which has missed the start-up hook."""

from __future__ import annotations

import contextlib
import os
import sys

from gpuseat import _hook
from gpuseat._hook.common import guarded
from gpuseat._imports import ImportWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _narrow_threads(cpus: set[int]) -> dict[int, set[int]]:
    """Returns each thread's CPUs from before. One that is bound elsewhere stays there."""
    before = {}
    for thread in map(int, os.listdir("/proc/self/task")):
        with contextlib.suppress(OSError):  # it has ended, or has none of them
            before[thread] = os.sched_getaffinity(thread)
            os.sched_setaffinity(thread, cpus & before[thread])
    return before


def _restore_threads(cpus: set[int], before: dict[int, set[int]], for_new: set[int]) -> None:
    """One that the script has bound since stays there."""
    for thread in map(int, os.listdir("/proc/self/task")):
        own = before.get(thread, for_new)
        with contextlib.suppress(OSError):
            if os.sched_getaffinity(thread) == cpus & own:
                os.sched_setaffinity(thread, own)


class Tuning:
    """Applies to each framework, whenever it is imported, until end()."""

    def __init__(self, changed: dict[str, str], cpus: list[int] | None) -> None:
        """`changed` has the variables that the claim gave another value."""
        self._changed = changed
        self._cpus = set(cpus or ())
        self._cpus_before = os.sched_getaffinity(0)
        self._threads_before = _narrow_threads(self._cpus) if self._cpus else {}
        self._early = {name for name in _hook.AFTER_IMPORT if sys.modules.get(name) is not None}
        self._watch = ImportWatch(list(_hook.AFTER_IMPORT), self._set_up)

    def end(self) -> None:
        """A framework keeps the settings that it has been given."""
        self._watch.stop()
        if self._cpus:
            _restore_threads(self._cpus, self._threads_before, self._cpus_before)

    def _set_up(self, name: str) -> None:
        module = sys.modules[name]
        # Options that were only inherited must not undo what the script has set since.
        if name not in self._early or not self._changed.keys().isdisjoint(_hook.OPTION_VARIABLES):
            _hook.AFTER_IMPORT[name](module)
        catch_up = getattr(self, "_catch_up_" + name.rpartition(".")[2], None)
        if name in self._early and catch_up is not None:
            guarded(catch_up)(module)

    # Each of these does by calls what a framework may have read from variables at its import.
    # It reads the others when it starts, and claim() refuses to come after that.

    def _catch_up_tensorflow(self, tf: Any) -> None:
        if "--tf_xla_auto_jit=2" in self._changed.get("TF_XLA_FLAGS", "").split():
            tf.config.optimizer.set_jit("autoclustering")
        if self._changed.get("TF_DETERMINISTIC_OPS") == "1":
            tf.config.experimental.enable_op_determinism()

    def _catch_up_torch(self, torch: Any) -> None:
        if "OMP_NUM_THREADS" in self._changed and not os.environ.get("MKL_NUM_THREADS"):
            torch.set_num_threads(int(self._changed["OMP_NUM_THREADS"]))

    def _catch_up_jax(self, jax: Any) -> None:
        for name in ("JAX_DEFAULT_MATMUL_PRECISION", "JAX_COMPILATION_CACHE_DIR"):
            if name in self._changed:
                jax.config.update(name.lower(), self._changed[name])
