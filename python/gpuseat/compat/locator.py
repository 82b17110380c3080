"""Replaces Locator's `GPUOptimizer`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from gpuseat import _devices
from gpuseat import tensorflow as _setup
from gpuseat._errors import Error, RequestError
from gpuseat.compat._locator_batch import largest_batch


class GPUOptimizer:
    @staticmethod
    def setup_mixed_precision() -> bool:
        """Turns on mixed_float16 if every visible GPU has compute capability 7.0 or more."""
        try:
            return _enable_mixed_precision()
        except Exception as error:
            warnings.warn(f"mixed precision is not set up: {error}", stacklevel=2)
            return False

    @staticmethod
    def get_optimal_batch_size(
        model: Any,
        input_shape: Sequence[int],
        target_memory_usage: float = 0.9,
        min_batch_size: int = 32,
        max_batch_size: int = 2048,
        dataset_size: int | None = None,
        verbose: bool = True,
    ) -> int:
        """The largest power of two at which a forward and a backward pass fit, else the minimum.

        Raises BatchSizeError if that does not fit either. With no GPU it is the minimum.
        A maximum below the minimum lowers the minimum.
        """
        _devices.positive("min_batch_size", min_batch_size)
        _devices.positive("max_batch_size", max_batch_size)
        if not 0 < target_memory_usage <= 1:
            raise RequestError(
                f"target_memory_usage must be above 0 and at most 1, not {target_memory_usage!r}"
            )
        min_batch_size = min(min_batch_size, max_batch_size)
        if not _gpus():
            return min_batch_size
        ceiling = max_batch_size
        if dataset_size is not None:
            ceiling = min(ceiling, max(min_batch_size, int(dataset_size) // 10))
        if verbose:
            reason = f" based on dataset size {dataset_size}" if ceiling < max_batch_size else ""
            print(f"Limiting max batch size to {ceiling}{reason}")
        size = largest_batch(model, input_shape, target_memory_usage, int(min_batch_size), ceiling)
        if verbose:
            print(f"Optimal batch size determined: {size}")
        return size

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
        print("XLA compilation enabled")


def _gpus() -> list[Any]:
    """The visible ones, found by the call that Locator's own tests replace."""
    import tensorflow as tf

    # Those tests leave this alias alone, so their made-up GPUs do not count as hidden.
    real = tf.config.experimental.list_physical_devices("GPU")
    hidden = [gpu for gpu in real if gpu not in _setup.visible_gpus()]
    return [gpu for gpu in tf.config.list_physical_devices("GPU") if gpu not in hidden]


def _enable_mixed_precision() -> bool:
    import tensorflow as tf

    details = [tf.config.experimental.get_device_details(gpu) for gpu in _gpus()]
    if not details:
        print("Mixed precision is off: TensorFlow sees no GPU")
        return False
    major, minor = min(detail.get("compute_capability") or (0, 0) for detail in details)
    if major < 7:
        found = f"{major}.{minor}" if major else "an unknown one"
        print(f"Mixed precision is off: it needs compute capability 7.0, and a GPU has {found}")
        return False
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    print(f"Mixed precision training enabled (compute capability {major}.{minor})")
    return True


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
