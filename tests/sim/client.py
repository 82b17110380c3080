"""Shorthand over NVIDIA's Python bindings, which reach the driver through cuGetProcAddress."""

from cuda.bindings import driver as cu

Result = cu.CUresult
OUT_OF_MEMORY = Result.CUDA_ERROR_OUT_OF_MEMORY
INVALID_VALUE = Result.CUDA_ERROR_INVALID_VALUE


def ok(answer):
    """The value of a call that must succeed."""
    result, *values = answer
    assert result == Result.CUDA_SUCCESS, result
    return values[0] if len(values) == 1 else values


def start(device=0):
    ok(cu.cuInit(0))
    return ok(cu.cuCtxCreate(0, device))


def used_mib():
    """What is in use on the current card, less the 100 MiB of one context."""
    free, total = ok(cu.cuMemGetInfo())
    return (total - free) / (1 << 20) - 100


def on_device(properties, host=False):
    kinds = cu.CUmemLocationType
    kind = kinds.CU_MEM_LOCATION_TYPE_HOST_NUMA if host else kinds.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.type = kind
    return properties
