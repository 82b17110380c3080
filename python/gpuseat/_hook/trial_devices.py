"""Waits for a trial's GPUs, and reads their memory, through whichever framework has started."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def torch_cuda() -> "Any":
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda is not None and cuda.is_initialized() else None


def jax_has_started() -> bool:
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def _tensorflow_context() -> "Any":
    context = getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)
    return context if getattr(context, "_initialized", False) else None


def _tensorflow_gpus() -> "list[str]":
    context = _tensorflow_context()
    return [gpu.name for gpu in context.list_logical_devices("GPU")] if context else []


def wait_for_gpus() -> None:
    """An error that queued work has met is raised here."""
    if cuda := torch_cuda():
        # Waiting for any other would start a context there.
        for device in filter(cuda.memory_reserved, range(cuda.device_count())):
            cuda.synchronize(device)
    if jax_has_started():
        for array in sys.modules["jax"].live_arrays():
            if not array.is_deleted():
                array.block_until_ready()
    if _tensorflow_gpus():
        # It fails inside a strategy's replica, where reading the loss has to do.
        tf: Any = sys.modules["tensorflow"]
        if hasattr(tf.test.experimental, "sync_devices") and not tf.distribute.has_strategy():
            tf.test.experimental.sync_devices()


def restart_peaks() -> None:
    """The first step tunes kernels, in whatever memory is free. JAX has no such call."""
    if cuda := torch_cuda():
        for device in filter(cuda.memory_reserved, range(cuda.device_count())):
            cuda.reset_peak_memory_stats(device)
    for name in _tensorflow_gpus():
        _tensorflow_context().reset_memory_stats(name)


def _torch_memory() -> "dict[str, list[int]]":
    cuda = torch_cuda()
    devices = range(cuda.device_count() if cuda else 0)
    return {
        "tensor_peaks": [cuda.max_memory_allocated(device) for device in devices],
        "pool_peaks": [cuda.max_memory_reserved(device) for device in devices],
    }


def _jax_memory() -> "dict[str, list[int]]":
    devices = sys.modules["jax"].local_devices() if jax_has_started() else []
    counts = [device.memory_stats() or {} for device in devices if device.platform == "gpu"]
    return {
        "tensor_peaks": [count.get("peak_bytes_in_use", 0) for count in counts],
        "pool_limits": [count.get("bytes_limit", 0) for count in counts],
    }


_tensorflow_limits: "dict[str, int]" = {}


def _tensorflow_memory() -> "dict[str, list[int]]":
    context, names = _tensorflow_context(), _tensorflow_gpus()
    peaks = [context.get_memory_info(name)["peak"] for name in names]
    if any(peaks) and not _tensorflow_limits:
        # No public call gives an allocator's limit.
        devices = sys.modules["tensorflow.python.client.device_lib"].list_local_devices
        _tensorflow_limits.update({gpu.name: gpu.memory_limit for gpu in devices(context.config)})
    return {"tensor_peaks": peaks, "pool_limits": [_tensorflow_limits.get(n, 0) for n in names]}


def gpu_memory() -> "dict[str, list[int]]":
    """Fields of the report, with bytes for each GPU, from the framework that has taken most."""
    readings = []
    for read in (_torch_memory, _jax_memory, _tensorflow_memory):
        try:
            readings.append(read())
        except Exception:  # some allocators keep no count, and a GPU may have failed
            continue
    used = [reading for reading in readings if any(reading["tensor_peaks"])]
    return max(used, key=lambda reading: sum(reading["tensor_peaks"]), default={})
