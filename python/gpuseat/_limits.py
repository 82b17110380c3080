"""Keeps the frameworks inside a slice with their own limits, where the shim cannot be loaded.

None of it goes through the environment: children get the hard cap, and would be limited twice.
"""

from __future__ import annotations

import os
import warnings

from gpuseat import _cuda
from gpuseat._errors import SeatWarning
from gpuseat._imports import ImportWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MIB = 1 << 20
_JAX_OPTIONS = "jax_pjrt_client_create_options"

_active: FrameworkLimits | None = None
jax_wanted: int | None = None  # the last limit that the script gave gpuseat.jax


class FrameworkLimits:
    """Applies to each framework, whenever it is imported, until lift()."""

    def __init__(self, allowances: dict[str, int]) -> None:
        """`allowances` has the bytes that a framework may take on each device, by UUID."""
        global _active
        if _active is not None:
            _active.lift()  # a forked child's own seat replaces its parent's
        _active = self
        # To TensorFlow, zero would be an error and not a limit.
        self.by_device = {_cuda.key_of(uuid): max(size, MIB) for uuid, size in allowances.items()}
        self._undo: list[Callable[[], None]] = []
        self._watch = ImportWatch(("tensorflow", "torch", "jax"), self._limit)

    def lift(self) -> None:
        """A framework that has started keeps its limit."""
        global _active
        _active = None
        self._watch.stop()
        while self._undo:
            self._undo.pop()()

    def _limit(self, framework: str) -> None:
        try:
            getattr(self, f"_limit_{framework}")()
        except (AttributeError, ImportError, ValueError) as error:
            warnings.warn(
                f"this release of {framework} cannot be held to the seat's memory ({error}); "
                "start the program with 'gpuseat run --memory' for a hard cap",
                SeatWarning,
                stacklevel=1,
            )

    def _limit_tensorflow(self) -> None:
        # Only as the devices are created: set_memory_growth raises once there is a limit.
        from tensorflow.python.eager.context import Context

        initialize = Context.ensure_initialized

        def restore() -> None:
            Context.ensure_initialized = initialize

        def limit_then_initialize(context: Any) -> None:
            restore()
            if _active is self:
                _fit_logical_devices()
            initialize(context)

        Context.ensure_initialized = limit_then_initialize
        self._undo.append(restore)

    def _limit_torch(self) -> None:
        import torch

        def limit() -> None:
            if _active is self:
                # PYTORCH_CUDA_ALLOC_CONF may have set a smaller one.
                configured = getattr(torch.cuda, "get_per_process_memory_fraction", lambda: 1.0)
                limit_torch(None, configured())

        torch.cuda._lazy_call(limit)

    def _limit_jax(self) -> None:
        import jax

        before = getattr(jax.config, _JAX_OPTIONS)
        variables = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
        limit_jax(jax_wanted, min(float(os.environ.get(name) or 1) for name in variables))
        self._undo.append(lambda: jax.config.update(_JAX_OPTIONS, before))


def _allowances(wanted: int | None) -> list[tuple[int, int]]:
    """For each of CUDA's devices, the bytes that a framework may take, and the device's size."""
    seat = _active.by_device if _active is not None else {}
    return [(min(wanted or size, seat.get(key, size), size), size) for key, size in _cuda.devices()]


def _fit_logical_devices() -> None:
    import tensorflow as tf

    visible = tf.config.get_visible_devices("GPU")
    for gpu, (allowed, _) in zip(tf.config.list_physical_devices("GPU"), _allowances(None)):
        if gpu not in visible:
            continue
        room = allowed / MIB
        configured = tf.config.get_logical_device_configuration(gpu) or []
        sizes = [device.memory_limit for device in configured] or [room]
        if sum(sizes) > room:
            warnings.warn(
                f"{gpu.name} is limited to the {room:.0f} MiB that its seat leaves TensorFlow, not "
                f"{sum(sizes):.0f}; claim more memory",
                SeatWarning,
                stacklevel=1,
            )
        elif configured:
            continue
        shares = [tf.config.LogicalDeviceConfiguration(size * room // sum(sizes)) for size in sizes]
        tf.config.set_logical_device_configuration(gpu, shares)


def limit_torch(wanted: int | None, most: float = 1.0) -> None:
    """To `wanted` bytes on each device, the fraction `most`, and the seat. CUDA has started."""
    import torch

    for device, (allowed, size) in enumerate(_allowances(wanted)):
        torch.cuda.set_per_process_memory_fraction(min(most, allowed / size), device)


def limit_jax(wanted: int | None, most: float = 1.0) -> None:
    """Likewise, before JAX starts. It takes one fraction for all devices."""
    import jax

    fractions = [allowed / size for allowed, size in _allowances(wanted)]
    options = getattr(jax.config, _JAX_OPTIONS) or {}
    if isinstance(options, str):
        options = dict(pair.split(":") for pair in options.split(";"))
    jax.config.update(_JAX_OPTIONS, {**options, "memory_fraction": min([most, *fractions])})
