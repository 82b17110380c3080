"""Measures a step by its framework's own count, since a running process may have no shim."""

from __future__ import annotations

import gc
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable

from gpuseat import tensorflow as tensorflow_setup
from gpuseat._errors import NoGpuError, RequestError


class Gauge(ABC):
    """Each list has a number of bytes for each of the framework's GPUs."""

    @abstractmethod
    def usable_memory(self) -> list[int]:
        """All that tensors may take, with what they have now."""

    @abstractmethod
    def _restart_peaks(self) -> None: ...

    @abstractmethod
    def _peaks(self) -> list[int]:
        """Waits for queued work."""

    @abstractmethod
    def _is_out_of_memory(self, error: BaseException) -> bool: ...

    def _failed_allocations(self) -> int:
        """A running count, where the framework keeps one. It shows errors that a step catches."""
        return 0

    def _free(self) -> None:
        gc.collect()

    def peaks_of(self, step: Callable[[], object]) -> list[int] | None:
        """None if it runs out of memory. A GPU on which it takes nothing gets 0."""
        try:
            # The first call also tunes kernels, and comes before an optimiser has its state.
            step()
            self._restart_peaks()
            before, failures = self._peaks(), self._failed_allocations()
            step()
            if self._failed_allocations() > failures:
                return None
            return [peak if peak > held else 0 for peak, held in zip(self._peaks(), before)]
        except Exception as error:
            if not any(map(self._is_out_of_memory, _with_causes(error))):
                raise
            return None
        finally:
            self._free()  # by now the exception is gone, whose traceback held the step's tensors


def _with_causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return chain


class TorchGauge(Gauge):
    def __init__(self) -> None:
        import torch

        if not torch.cuda.is_available():
            raise NoGpuError("PyTorch sees no GPU to fill; 'gpuseat doctor' may say why")
        torch.cuda.init()
        self._cuda = torch.cuda
        self._devices = range(torch.cuda.device_count())

    def _is_in_use(self, device: int) -> bool:
        """Asking the driver about any other would start a context there."""
        return bool(self._cuda.memory_reserved(device) or device == self._cuda.current_device())

    def usable_memory(self) -> list[int]:
        self._free()
        fraction_of = getattr(self._cuda, "get_per_process_memory_fraction", lambda device: 1.0)
        usable = []
        for device in self._devices:
            room = total = self._cuda.get_device_properties(device).total_memory
            if self._is_in_use(device):
                room = self._cuda.mem_get_info(device)[0] + self._cuda.memory_reserved(device)
            usable.append(max(min(room, int(total * fraction_of(device))), 1))
        return usable

    def _restart_peaks(self) -> None:
        for device in self._devices:
            self._cuda.reset_peak_memory_stats(device)

    def _peaks(self) -> list[int]:
        for device in filter(self._is_in_use, self._devices):
            self._cuda.synchronize(device)
        return [self._cuda.max_memory_allocated(device) for device in self._devices]

    def _is_out_of_memory(self, error: BaseException) -> bool:
        signs = ("CUDA out of memory", "CUDA error: out of memory", "_ALLOC_FAILED")
        return isinstance(error, getattr(self._cuda, "OutOfMemoryError", ())) or (
            isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
        )

    def _failed_allocations(self) -> int:
        return sum(self._cuda.memory_stats(each).get("num_ooms", 0) for each in self._devices)

    def _free(self) -> None:
        super()._free()
        self._cuda.empty_cache()


class TensorFlowGauge(Gauge):
    def __init__(self) -> None:
        import tensorflow as tf

        self._tf = tf
        self._names = [device.name for device in tf.config.list_logical_devices("GPU")]
        if not self._names:
            raise NoGpuError("TensorFlow sees no GPU to fill; 'gpuseat doctor' may say why")

    def usable_memory(self) -> list[int]:
        # No public call gives an allocator's limit.
        from tensorflow.python.client.device_lib import list_local_devices
        from tensorflow.python.eager.context import context

        limits = {each.name: each.memory_limit for each in list_local_devices(context().config)}
        return [limits[name] for name in self._names]

    def _restart_peaks(self) -> None:
        self._wait()
        for name in self._names:
            self._tf.config.experimental.reset_memory_stats(name)

    def _wait(self) -> None:
        getattr(getattr(self._tf.test, "experimental", None), "sync_devices", lambda: None)()

    def _peaks(self) -> list[int]:
        self._wait()
        return [self._tf.config.experimental.get_memory_info(name)["peak"] for name in self._names]

    def _is_out_of_memory(self, error: BaseException) -> bool:
        errors = self._tf.errors
        # The second is how a copy to a full GPU fails.
        return isinstance(error, errors.ResourceExhaustedError) or (
            isinstance(error, errors.InternalError) and "Dst tensor is not init" in str(error)
        )


def _framework_in_use() -> str:
    """Starting the other one might take the whole GPU."""
    names = [name for name in ("tensorflow", "torch") if sys.modules.get(name) is not None]
    if len(names) == 2:
        started = (tensorflow_setup.is_initialized(), sys.modules["torch"].cuda.is_initialized())
        names = [name for name, has_started in zip(names, started) if has_started]
    if len(names) != 1:
        raise RequestError(
            "cannot tell which framework the step uses; pass framework='tensorflow' or 'torch', "
            "or for any other use 'gpuseat batch'"
        )
    return names[0]


def gauge_for(framework: str | None) -> Gauge:
    if framework not in (None, "tensorflow", "torch"):
        raise RequestError(
            f"framework={framework!r} is not 'tensorflow' or 'torch'; for it use 'gpuseat batch'"
        )
    return TorchGauge() if (framework or _framework_in_use()) == "torch" else TensorFlowGauge()
