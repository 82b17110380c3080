"""Replaces Locator's `GPUOptimizer`."""

from __future__ import annotations

import warnings

from gpuseat import _devices
from gpuseat import tensorflow as _setup
from gpuseat._errors import Error


class GPUOptimizer:
    @staticmethod
    def setup_mixed_precision() -> bool:
        """Turns on mixed_float16 if every visible GPU has compute capability 7.0 or more."""
        try:
            return _setup.enable_mixed_precision()
        except Exception as error:
            warnings.warn(f"mixed precision is not set up: {error}", stacklevel=2)
            return False

    @staticmethod
    def optimize_gpu_memory(mode: str = "growth", memory_limit: float | None = None) -> None:
        """`mode` is "growth", "preallocate", or "limit" with `memory_limit` in MiB."""
        try:
            _configure_memory(mode, memory_limit)
        except (Error, TypeError, ValueError) as error:
            warnings.warn(f"GPU memory is left as it was: {error}", stacklevel=2)

    @staticmethod
    def enable_xla_compilation() -> None:
        _setup.enable_xla()


def _configure_memory(mode: str, memory_limit: float | None) -> None:
    if mode not in ("growth", "preallocate", "limit"):
        raise ValueError(f"mode={mode!r} is unknown; choose 'growth', 'preallocate' or 'limit'")
    if mode == "limit" and memory_limit is None:
        raise ValueError("mode='limit' needs a memory_limit, in MiB")
    import tensorflow as tf

    if _setup.visible_gpus() and _setup.is_initialized():
        raise ValueError("TensorFlow has already started; set the memory up earlier")
    if any(map(tf.config.get_logical_device_configuration, _setup.visible_gpus())):
        raise ValueError("a limit is already configured; set the memory up only once")
    if mode == "limit" and memory_limit is not None:
        _devices.positive("memory_limit", memory_limit, (int, float))
        _setup.limit_memory(memory_limit)
    elif mode == "growth":
        _setup.use_memory_growth()
    else:
        _setup.preallocate_memory()
