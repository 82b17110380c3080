"""Just enough of the CUDA driver, through ctypes, to take memory and say where it is."""

from __future__ import annotations

import ctypes
import uuid

MIB = 1 << 20
OUT_OF_MEMORY = 2


class CudaError(Exception):
    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} failed with error {status}")
        self.status = status


class Gpu:
    """One visible device, with its primary context current."""

    def __init__(self, ordinal: int = 0) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._ordinal = ordinal
        self._context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), ordinal)
        self.select()

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise CudaError(function, status)

    def select(self) -> None:
        self.call("cuCtxSetCurrent", self._context)

    def visible_uuids(self) -> list[str]:
        """Without NVML's GPU- or MIG- in front."""
        count, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
        self.call("cuDeviceGetCount", ctypes.byref(count))
        uuids = []
        for ordinal in range(count.value):
            self.call("cuDeviceGetUuid_v2", raw, ordinal)
            uuids.append(str(uuid.UUID(bytes=raw.raw)))
        return uuids

    def free_and_total_mib(self) -> tuple[int, int]:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value // MIB, total.value // MIB

    def allocate(self, mib: int, pooled: bool = False) -> int | None:
        """The address, or None if there is no room."""
        address = ctypes.c_ulonglong()
        arguments = (ctypes.byref(address), ctypes.c_size_t(mib * MIB))
        try:
            if pooled:
                self.call("cuMemAllocAsync", *arguments, None)
            else:
                self.call("cuMemAlloc_v2", *arguments)
        except CudaError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            return None
        return address.value

    def free(self, address: int) -> None:
        self.call("cuMemFree_v2", ctypes.c_ulonglong(address))

    def fill(self, pooled: bool = False) -> int:
        """Takes all that it can get, and returns the MiB."""
        taken = 0
        while self.allocate(32, pooled) is not None:
            taken += 32
        return taken
