"""Replaces the `GPULimiter` of Geant4's Par04 example."""

from __future__ import annotations

import os
from dataclasses import dataclass

from gpuseat import _cuda, _devices
from gpuseat import tensorflow as _setup
from gpuseat._errors import TooLateError
from gpuseat._seat import set_variable
from gpuseat.compat._ids import find_in_seat, split_ids


@dataclass
class GPULimiter:
    """Calling it shows TensorFlow only these GPUs, each as one logical device of this size."""

    _gpu_ids: str  # separated by commas
    _max_gpu_memory_allocation: float  # GiB

    def __call__(self) -> None:
        size = self._max_gpu_memory_allocation
        if isinstance(size, bool) or not (isinstance(size, float) or hasattr(size, "__index__")):
            raise TypeError(f"_max_gpu_memory_allocation must be a number of GiB, not {size!r}")
        _devices.positive("_max_gpu_memory_allocation, in MiB,", size * 1024, (int, float))
        ids = split_ids(str(self._gpu_ids))
        mask = _mask_for(ids)
        if _cuda.has_started() and os.environ.get(_devices.MASK) != mask:
            print(
                f"Cannot choose GPUs {self._gpu_ids}: CUDA has already started; call this earlier"
            )
            return
        set_variable(_devices.MASK, mask)

        import tensorflow as tf

        gpus = _setup.list_gpus()
        if len(gpus) < len(ids) and ids[len(gpus)] != "-1":
            print(f"GPU {ids[len(gpus)]} does not exist, so it and any after it are left out")
        if not gpus:
            return
        try:
            _setup.limit_memory(size * 1024)
        except TooLateError as error:
            print(error)
        else:
            logical = tf.config.list_logical_devices("GPU")
            print(f"{len(gpus)} Physical GPUs, {len(logical)} Logical GPUs")


def _mask_for(ids: list[str]) -> str:
    seat = _devices.seat_gpus()
    if not seat:
        return ",".join(ids)
    uuids = []
    for name in ids:
        gpu = find_in_seat(name, seat)
        if gpu is None:
            break  # as CUDA does
        uuids.append(gpu.uuid)
    return ",".join(uuids) or "-1"
