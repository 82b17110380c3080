"""For the tests' scripts, which run in environments without pytest."""

import contextlib
import ctypes
import io
import os
import warnings

MIB = 1 << 20
GIB = 1 << 30


@contextlib.contextmanager
def raises(kind, *words):
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), error
    else:
        raise AssertionError(f"no {kind.__name__}")


@contextlib.contextmanager
def warns(*words):
    """Exactly one warning, which has the words; with no words, no warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    texts = [str(warning.message) for warning in caught if isinstance(warning.message, UserWarning)]
    assert len(texts) == bool(words) and all(word in texts[0] for word in words), texts


def printed_by(function):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        function()
    return output.getvalue()


def mask():
    return os.environ.get("CUDA_VISIBLE_DEVICES")


def start_cuda(with_context=False):
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.cuInit(0) == 0
    if with_context:
        context = ctypes.c_void_p()
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert driver.cuCtxSetCurrent(context) == 0
    return driver


def can_allocate(driver, size):
    return driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size)) == 0


def used_mib():
    """What this process has on each card of the machine."""
    import gpuseat

    return [
        sum(process.memory for process in gpu.processes if process.pid == os.getpid()) // MIB
        for gpu in gpuseat.status().gpus
    ]


def seat_pids():
    """The owners of the seats on each card of the machine."""
    import gpuseat

    return [[seat.pid for seat in gpu.seats] for gpu in gpuseat.status().gpus]
