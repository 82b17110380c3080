"""What each allocating entry point takes from the card, and when it gives it back."""

import ctypes
import random
from concurrent.futures import ThreadPoolExecutor

from sim.client import INVALID_VALUE, OUT_OF_MEMORY, Result, cu, ok, on_device, start, used_mib
from sim.support import GIB, MIB, card, on

CARD = card()


def pool_mib(pool):
    names = cu.CUmemPool_attribute
    kinds = names.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, names.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
    return [int(ok(cu.cuMemPoolGetAttribute(pool, kind))) / MIB for kind in kinds]


def capture(record):
    stream = ok(cu.cuStreamCreate(0))
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    assert ok(cu.cuStreamIsCapturing(stream)) == 1
    record(stream)
    return ok(cu.cuGraphInstantiate(ok(cu.cuStreamEndCapture(stream)), 0))


@on(CARD)
def test_sizes_round_up_to_pages_which_small_ones_share():
    start()
    small = [ok(cu.cuMemAlloc(1000)) for _ in range(2048)]
    assert used_mib() == 2
    large = ok(cu.cuMemAlloc(2 * MIB + 1))
    assert used_mib() == 6
    for address in [large, *small[1:]]:
        ok(cu.cuMemFree(address))
    assert used_mib() == 2
    ok(cu.cuMemFree(small[0]))
    assert used_mib() == 0
    assert cu.cuMemFree(small[0]) == (INVALID_VALUE,)


@on(CARD)
def test_the_card_fills_exactly():
    start()
    for size in [3997 * MIB, 2**64 - 1]:
        assert cu.cuMemAlloc(size)[0] == OUT_OF_MEMORY
    ok(cu.cuMemAlloc(3996 * MIB))
    assert cu.cuMemAlloc(1)[0] == OUT_OF_MEMORY
    assert cu.cuCtxCreate(0, 0)[0] == OUT_OF_MEMORY


@on(CARD)
def test_threads_never_get_overlapping_memory():
    context = start()

    def churn(seed):
        ok(cu.cuCtxSetCurrent(context))
        chance, live = random.Random(seed), []
        for _ in range(5000):
            size = chance.randint(1, 1 << chance.randint(1, 22))
            live.append((int(ok(cu.cuMemAlloc(size))), size))
            if len(live) > 200:
                ok(cu.cuMemFree(live.pop(chance.randrange(200))[0]))
        return live

    with ThreadPoolExecutor(4) as threads:
        live = sorted(sum(threads.map(churn, range(4)), []))
    assert all(live[i][0] + live[i][1] <= live[i + 1][0] for i in range(len(live) - 1))
    for address, _ in live:
        ok(cu.cuMemFree(address))
    assert used_mib() == 0


@on(CARD)
def test_a_million_small_allocations():
    start()
    allocate, address = ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2, ctypes.c_uint64()
    arguments = ctypes.byref(address), ctypes.c_size_t(256)
    assert not any(allocate(*arguments) for _ in range(1 << 20))
    assert used_mib() == 512


@on(CARD)
def test_memory_keeps_its_contents_and_knows_its_owner():
    context = start()
    address, copy = int(ok(cu.cuMemAlloc(4))), bytearray(4)
    ok(cu.cuMemcpyHtoD(address, b"seat", 4))
    ok(cu.cuMemsetD8(address, ord("h"), 1))
    ok(cu.cuMemcpyDtoH(copy, address, 4))
    assert copy == b"heat"
    owner = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT
    assert int(ok(cu.cuPointerGetAttribute(owner, address + 3))) == int(context)
    assert cu.cuPointerGetAttribute(owner, address + 4)[0] == INVALID_VALUE


@on(CARD)
def test_pitched_managed_and_pinned():
    start()
    assert ok(cu.cuMemAllocPitch(513, 8192, 4))[1] == 1024
    assert used_mib() == 8
    ok(cu.cuMemAllocManaged(10 * MIB, 1))
    ok(cu.cuMemAllocHost(GIB))
    assert used_mib() == 18


@on(CARD)
def test_arrays():
    start()
    shape = cu.CUDA_ARRAY3D_DESCRIPTOR()
    shape.Width, shape.Height, shape.NumChannels = 2048, 2048, 1
    shape.Format = cu.CUarray_format.CU_AD_FORMAT_FLOAT
    array = ok(cu.cuArray3DCreate(shape))
    assert used_mib() == 16
    mipmap = ok(cu.cuMipmappedArrayCreate(shape, 12))
    assert used_mib() == 16 + 22
    ok(cu.cuArrayDestroy(array))
    ok(cu.cuMipmappedArrayDestroy(mipmap))
    assert used_mib() == 0


@on(CARD)
def test_a_context_takes_its_memory_with_it_but_not_a_pools():
    start()
    second = ok(cu.cuCtxCreate(0, 0))
    ok(cu.cuMemAlloc(GIB))
    ok(cu.cuMemAllocAsync(64 * MIB, 0))
    assert used_mib() == 100 + 1024 + 64
    ok(cu.cuCtxDestroy(second))
    assert used_mib() == 64


@on(CARD)
def test_the_primary_context_ends_at_a_reset_or_its_last_release():
    own = start()
    primary = ok(cu.cuDevicePrimaryCtxRetain(0))
    ok(cu.cuCtxSetCurrent(primary))
    ok(cu.cuMemAlloc(GIB))
    ok(cu.cuDevicePrimaryCtxReset(0))
    assert cu.cuMemAlloc(1)[0] == Result.CUDA_ERROR_CONTEXT_IS_DESTROYED
    ok(cu.cuCtxSetCurrent(own))
    assert used_mib() == 0
    ok(cu.cuDevicePrimaryCtxRetain(0))
    for active in [1, 0]:
        ok(cu.cuDevicePrimaryCtxRelease(0))
        assert (ok(cu.cuDevicePrimaryCtxGetState(0))[1], used_mib()) == (active, 100 * active)


@on(CARD)
def test_a_pool_keeps_freed_memory_until_a_synchronisation():
    start()
    pool = ok(cu.cuDeviceGetDefaultMemPool(0))
    address = ok(cu.cuMemAllocAsync(100 * MIB, 0))
    assert (pool_mib(pool), used_mib()) == ([128, 100], 128)
    assert cu.cuMemAllocAsync(4 * GIB, 0)[0] == OUT_OF_MEMORY
    ok(cu.cuMemFreeAsync(address, 0))
    assert (pool_mib(pool), used_mib()) == ([128, 0], 128)
    threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    ok(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(64 * MIB)))
    ok(cu.cuStreamSynchronize(0))
    assert used_mib() == 64
    ok(cu.cuMemPoolTrimTo(pool, 0))
    assert used_mib() == 0


@on(CARD)
def test_a_destroyed_pool_lasts_until_its_last_free():
    start()
    pool = ok(cu.cuMemPoolCreate(on_device(cu.CUmemPoolProps())))
    ok(cu.cuDeviceSetMemPool(0, pool))
    addresses = ok(cu.cuMemAllocAsync(1, 0)), ok(cu.cuMemAllocFromPoolAsync(1, pool, 0))
    ok(cu.cuMemPoolDestroy(pool))
    assert int(ok(cu.cuDeviceGetMemPool(0))) == int(ok(cu.cuDeviceGetDefaultMemPool(0)))
    for address, left in zip(addresses, [32, 0]):
        ok(cu.cuMemFreeAsync(address, 0))
        assert used_mib() == left


@on(CARD)
def test_a_graph_takes_memory_at_launch_and_keeps_it_until_a_trim():
    start()
    graph = ok(cu.cuGraphCreate(0))
    parameters = cu.CUDA_MEM_ALLOC_NODE_PARAMS()
    on_device(parameters.poolProps)
    parameters.bytesize = GIB
    ok(cu.cuGraphAddMemAllocNode(graph, None, 0, parameters))
    executable = ok(cu.cuGraphInstantiate(graph, 0))
    ok(cu.cuGraphDestroy(graph))
    assert used_mib() == 0
    ok(cu.cuGraphLaunch(executable, 0))
    assert cu.cuGraphLaunch(executable, 0) == (INVALID_VALUE,)
    ok(cu.cuGraphExecDestroy(executable))
    ok(cu.cuDeviceGraphMemTrim(0))
    ok(cu.cuMemFree(parameters.dptr))
    reserved = cu.CUgraphMem_attribute.CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT
    assert (int(ok(cu.cuDeviceGetGraphMemAttribute(0, reserved))), used_mib()) == (GIB, 1024)
    ok(cu.cuDeviceGraphMemTrim(0))
    assert used_mib() == 0


@on(CARD)
def test_captured_allocations_become_graph_memory():
    start()

    def one_after_another(stream):
        for _ in range(3):
            ok(cu.cuMemFreeAsync(ok(cu.cuMemAllocAsync(2 * GIB, stream)), stream))

    fitting = capture(one_after_another)
    too_large = capture(lambda stream: ok(cu.cuMemAllocAsync(5 * GIB, stream)))
    assert used_mib() == 0
    ok(cu.cuGraphUpload(fitting, 0))
    assert used_mib() == 2048
    assert cu.cuGraphLaunch(too_large, 0) == (OUT_OF_MEMORY,)
    ok(cu.cuGraphLaunch(fitting, 0))
    assert used_mib() == 2048


@on(CARD)
def test_physical_memory_needs_every_release_and_the_unmap():
    start()
    properties = on_device(cu.CUmemAllocationProp())
    assert cu.cuMemCreate(MIB, properties, 0)[0] == INVALID_VALUE
    ok(cu.cuMemCreate(GIB, on_device(cu.CUmemAllocationProp(), host=True), 0))
    address = int(ok(cu.cuMemAddressReserve(64 * GIB, 0, 0, 0)))
    assert used_mib() == 0
    for offset in [0, GIB]:
        handle = ok(cu.cuMemCreate(GIB, properties, 0))
        ok(cu.cuMemMap(address + offset, GIB, 0, handle, 0))
        ok(cu.cuMemRelease(handle))
    retained = ok(cu.cuMemRetainAllocationHandle(address + 5))
    assert used_mib() == 2048
    assert cu.cuMemAddressFree(address, 64 * GIB) == (INVALID_VALUE,)
    ok(cu.cuMemUnmap(address, 2 * GIB))
    assert used_mib() == 1024
    ok(cu.cuMemRelease(retained))
    assert used_mib() == 0
