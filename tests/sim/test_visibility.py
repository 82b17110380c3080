"""Which devices CUDA shows, and in what order."""

import ctypes
import os
import uuid

import pynvml as n
import pytest
from sim.client import Result, cu, ok, start
from sim.support import card, on


def visible(mask=None):
    """The UUIDs that CUDA shows. In the mask, {0} stands for that of NVML's card 0."""
    if mask is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = mask.format(*nvml_uuids())
    if cu.cuInit(0) == (Result.CUDA_ERROR_NO_DEVICE,):
        return []
    devices = range(ok(cu.cuDeviceGetCount()))
    return [str(uuid.UUID(bytes=ok(cu.cuDeviceGetUuid_v2(i)).bytes)) for i in devices]


def nvml_uuids():
    """Cards first, then the MIG instances of card 0."""
    n.nvmlInit()
    handles = [n.nvmlDeviceGetHandleByIndex(i) for i in range(n.nvmlDeviceGetCount())]
    if n.nvmlDeviceGetMaxMigDeviceCount(handles[0]) and n.nvmlDeviceGetMigMode(handles[0])[0]:
        handles += [n.nvmlDeviceGetMigDeviceHandleByIndex(handles[0], i) for i in range(2)]
    return [n.nvmlDeviceGetUUID(handle) for handle in handles]


def uuids(*indices):
    return [nvml_uuids()[index][4:] for index in indices]


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (None, [0, 1, 2, 3]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("2,1", [2, 1]),
        ("0,2,-1,1", [0, 2]),
        ("3,4,0", [3]),
        ("0,0", []),
        ("1gpu2, 2", [1, 2]),
        ("{3},{0:.12}", [3, 0]),
        ("{1},GPU-,{2}", [1]),
        ("1,{2},3", [1]),
        ("{2},1", [2]),
    ],
)
@on("workstation", CUDA_DEVICE_ORDER="PCI_BUS_ID")
def test_mask(mask, expected):
    assert visible(mask) == uuids(*expected)


@on("".join(card(uuid=f"GPU-aaaaaaa{i}-0000-0000-0000-000000000000") for i in range(2)))
def test_an_ambiguous_prefix_ends_the_list():
    assert visible("GPU-aaaaaaa1,GPU-aaaa,GPU-aaaaaaa0") == uuids(1)


@on("workstation")
def test_the_default_order_is_fastest_first():
    assert visible() == uuids(3, 1, 2, 0)


@on(card(count=3), "--fault", "lost=1")
def test_a_lost_card_takes_no_number():
    n.nvmlInit()
    os.environ["CUDA_VISIBLE_DEVICES"] = "1"
    assert visible() == [n.nvmlDeviceGetUUID(n.nvmlDeviceGetHandleByIndex(2))[4:]]


@pytest.mark.parametrize(
    ("mask", "expected"), [("{3}", [3]), ("MIG-{0}/2/0", [3]), ("{2},{3},{1}", [2, 3, 1])]
)
@on("mig")
def test_mig_instances(mask, expected):
    assert visible(mask) == uuids(*expected)


@on('driver = "550.54"\n' + card() + "mig = [{memory_mib = 1024}, {memory_mib = 1024}]\n" + card())
def test_an_older_driver_shows_one_instance_and_nothing_else():
    assert visible("{1},{3},{2}") == uuids(3)
    assert str(uuid.UUID(bytes=ok(cu.cuDeviceGetUuid(0)).bytes)) == uuids(0)[0]


@on("laptop", "--fault", "driver-mismatch")
def test_driver_mismatch():
    assert cu.cuInit(0) == (Result.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,)


@on(card(compute_mode="prohibited"))
def test_a_prohibited_card_refuses_contexts():
    ok(cu.cuInit(0))
    assert cu.cuCtxCreate(0, 0)[0] == Result.CUDA_ERROR_DEVICE_UNAVAILABLE


@on("laptop")
def test_a_child_forked_after_cuinit_cannot_use_cuda():
    start()
    if os.fork() == 0:
        os._exit(cu.cuInit(0)[0])
    assert os.waitstatus_to_exitcode(os.wait()[1]) == Result.CUDA_ERROR_NOT_INITIALIZED


@pytest.mark.parametrize(
    ("name", "version", "flags", "symbol", "status"),
    [
        ("cuMemAlloc", 12000, 2, "cuMemAlloc_v2", 0),
        ("cuMemAllocAsync", 12000, 0, "cuMemAllocAsync", 0),
        ("cuMemAllocAsync", 12000, 2, "cuMemAllocAsync_ptsz", 0),
        ("cuMemAllocAsync", 11010, 0, None, 2),
        ("cuCtxCreate", 11030, 0, "cuCtxCreate_v2", 0),
        ("cuCtxCreate", 12040, 0, "cuCtxCreate_v3", 0),
        ("cuCtxCreate", 12050, 0, "cuCtxCreate_v4", 0),
        ("cuGetProcAddress", 11080, 0, "cuGetProcAddress", 0),
        ("cuGetProcAddress", 12000, 0, "cuGetProcAddress_v2", 0),
        ("cuMemAlloc_v2", 12000, 0, None, 1),
    ],
)
@on("laptop")
def test_proc_address(name, version, flags, symbol, status):
    driver = ctypes.CDLL("libcuda.so.1")
    expected = symbol and ctypes.cast(driver[symbol], ctypes.c_void_p).value
    found, answer = ctypes.c_void_p(1), ctypes.c_int(-1)
    arguments = name.encode(), ctypes.byref(found), version, ctypes.c_uint64(flags)
    assert driver.cuGetProcAddress_v2(*arguments, ctypes.byref(answer)) == 0
    assert (found.value, answer.value) == (expected, status)
    assert driver.cuGetProcAddress(*arguments) == (0 if symbol else Result.CUDA_ERROR_NOT_FOUND)
