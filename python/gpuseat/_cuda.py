"""Asks the CUDA driver about this process, without ever starting CUDA in it.

Run as a script, it does start CUDA, and prints the devices. So it imports nothing of the package.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import CDLL

_DRIVER = "libcuda.so.1"
_NOT_INITIALIZED = 3
# A claim sets these for children, while this process keeps the shim that it started with.
_SHIM_VARIABLES = ("LD_PRELOAD", "GPUSEAT_SEAT", "GPUSEAT_SEAT_DIR")


_started_before_fork = False


def _loaded_driver() -> CDLL | None:
    with open("/proc/self/maps", "rb") as maps:
        if b"/libcuda.so" not in maps.read():
            return None
    import ctypes

    try:
        return ctypes.CDLL(_DRIVER, os.RTLD_NOLOAD)
    except OSError:
        return None


def _device_count(driver: CDLL) -> int | None:
    """None until CUDA has started."""
    from ctypes import byref, c_int

    count = c_int()
    return None if driver.cuDeviceGetCount(byref(count)) == _NOT_INITIALIZED else count.value


def _a_framework_has_looked() -> bool:
    """One that found no GPU leaves the driver unstarted, but will not look again."""
    context = getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)
    backends = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None)
    return getattr(context, "_physical_devices", None) is not None or bool(backends)


def has_started() -> bool:
    """Whether CUDA_VISIBLE_DEVICES has been read, so that changing it does nothing."""
    driver = _loaded_driver()
    return (
        _started_before_fork
        or _a_framework_has_looked()
        or (driver is not None and _device_count(driver) is not None)
    )


def note_before_fork() -> None:
    """To a forked child the driver seems unstarted, though it can never be used there."""
    global _started_before_fork
    if not _started_before_fork and (driver := _loaded_driver()) is not None:
        _started_before_fork = _device_count(driver) is not None


def holds_memory() -> bool:
    """Whether this process has a context. NVML could not tell in a container or on WSL."""
    driver = _loaded_driver()
    if driver is None:
        return False
    from ctypes import byref, c_int, c_uint, c_void_p

    current, flags, active = c_void_p(), c_uint(), c_int()
    for device in range(_device_count(driver) or 0):
        driver.cuDevicePrimaryCtxGetState(device, byref(flags), byref(active))
        if active.value:
            return True
    return driver.cuCtxGetCurrent(byref(current)) == 0 and current.value is not None


def _list_devices(driver: CDLL) -> list[tuple[str, int]]:
    from ctypes import byref, c_int, c_size_t, create_string_buffer

    # Only the second version tells MIG instances apart.
    get_uuid = getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid
    found = []
    for ordinal in range(_device_count(driver) or 0):
        device, uuid, size = c_int(), create_string_buffer(16), c_size_t()
        driver.cuDeviceGet(byref(device), ordinal)
        get_uuid(uuid, device)
        driver.cuDeviceTotalMem_v2(byref(size), device)
        found.append((uuid.raw.hex(), size.value))
    return found


def _list_devices_in_child() -> list[tuple[str, int]]:
    import subprocess

    with open("/proc/self/environ", "rb") as environ:
        at_start = [os.fsdecode(entry).partition("=") for entry in environ.read().split(b"\0")]
    environment = {name: value for name, value in os.environ.items() if name not in _SHIM_VARIABLES}
    environment.update((name, value) for name, _, value in at_start if name in _SHIM_VARIABLES)
    printed = subprocess.check_output([sys.executable, "-I", "-S", __file__], env=environment)
    return [(uuid, int(size)) for uuid, size in map(str.split, printed.decode().splitlines())]


def devices() -> list[tuple[str, int]]:
    """The key and size of each device that CUDA shows, or would if it started now, in its order."""
    driver = _loaded_driver()
    if driver is not None and has_started():
        return _list_devices(driver)
    return _list_devices_in_child()


def key_of(uuid: str) -> str:
    """What devices() calls the device that NVML knows by this UUID."""
    return uuid.partition("-")[2].replace("-", "")


def _start_and_print_devices() -> None:
    import ctypes

    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return
    if driver.cuInit(0) == 0:
        for key, size in _list_devices(driver):
            print(key, size)


if __name__ == "__main__":
    _start_and_print_devices()
