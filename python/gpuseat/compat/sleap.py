"""Replaces SLEAP's `sleap.nn.system`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuseat import _devices
from gpuseat import tensorflow as _setup

if TYPE_CHECKING:
    import tensorflow as tf


def get_all_gpus() -> list[tf.config.PhysicalDevice]:
    """Every GPU, hidden ones too."""
    return _setup.list_gpus()


def get_available_gpus() -> list[tf.config.PhysicalDevice]:
    """The visible GPUs."""
    return _setup.visible_gpus()


def is_gpu_system() -> bool:
    return bool(get_all_gpus())


def get_current_gpu() -> tf.config.PhysicalDevice | None:
    """The one visible GPU, or None. Raises ValueError if there are several."""
    gpus = get_available_gpus()
    if len(gpus) > 1:
        raise ValueError(f"{len(gpus)} GPUs are visible; choose one with use_gpu()")
    return gpus[0] if gpus else None


def use_cpu_only() -> None:
    _setup.hide_gpus()


def use_gpu(device_ind: int) -> None:
    """Makes only this one of get_all_gpus() visible. A negative index counts from the end."""
    _setup.select_gpus(_devices.positions([device_ind], len(get_all_gpus()), "device_ind"))


def use_first_gpu() -> None:
    use_gpu(0)


def use_last_gpu() -> None:
    use_gpu(-1)


def is_initialized(gpu: tf.config.PhysicalDevice | None = None) -> bool:
    """Whether devices are frozen. TensorFlow freezes them all at once, so `gpu` does not matter."""
    return _setup.is_initialized()


def disable_preallocation() -> None:
    _setup.use_memory_growth()


def enable_preallocation() -> None:
    _setup.preallocate_memory()


def initialize_devices() -> None:
    _setup.initialize()


def summary() -> None:
    _setup.summary()


def best_logical_device_name() -> str:
    """The first logical GPU's name, else the first CPU's. Initialises the devices."""
    return _setup.best_device()


def get_gpu_memory() -> list[int]:
    """The free MiB of each GPU, numbered as use_gpu() numbers them."""
    return [_devices.free_memory(gpu) >> 20 for gpu in _devices.shown_gpus()]
