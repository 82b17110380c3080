"""The cap makes a job wait for the card only when it must, and never for another card."""

import pytest
from cuda_jobs import Console, script
from lab import GIB, cards, eventually

KEEP_FREED_MEMORY = """
    gpu, pool = Gpu(), ctypes.c_void_p()
    gpu.call("cuDeviceGetDefaultMemPool", ctypes.byref(pool), 0)
    gpu.call("cuMemPoolSetAttribute", pool, 4, ctypes.byref(ctypes.c_uint64(2**64 - 1)))
"""


@pytest.mark.parametrize("sizes", [[1024, 1024, 700], [3] * 100 + [3100], [1] * 500 + [900] * 3])
def test_steps_that_fit_in_the_pool_wait_for_nothing(single, sizes):
    log = single.directory / "waits"
    steps = f"""{KEEP_FREED_MEMORY}
    for step in range(52):
        if step == 2:
            open({str(log)!r}, "w").close()
        for address in [gpu.allocate(size, pooled=True) for size in {sizes}]:
            gpu.call("cuMemFreeAsync", ctypes.c_ulonglong(address), None)
    """
    result = single.gpuseat("run", "-m", "4G", *script(steps), env={"GPUSIM_WAIT_LOG": log})
    assert (result.returncode, result.stderr, log.read_text()) == (0, "", "")
    assert 3 * GIB < single.simulated_use()[0]["peak"] <= 4 * GIB


def test_a_pools_spare_room_is_no_way_past_the_cap(single):
    log = single.directory / "waits"
    steps = f"""{KEEP_FREED_MEMORY}
    gpu.free(gpu.allocate(3000, pooled=True))
    print(gpu.allocate(3800, pooled=True), gpu.fill(pooled=True))
    """
    result = single.gpuseat("run", "-m", "4G", *script(steps), env={"GPUSIM_WAIT_LOG": log})
    assert result.stdout.split() == ["None", str((4096 - 400) // 32 * 32)]
    assert "cuMemPoolTrimTo" in log.read_text()
    assert single.simulated_use()[0]["peak"] <= 4 * GIB


TWO_CARDS = """
    import threading
    from ctypes import byref, c_size_t, c_uint64, c_void_p

    class Card:
        def __init__(self, ordinal):
            self.gpu = Gpu(ordinal)
            self.call, self.size = self.gpu.call, c_size_t(64 * MIB)
            self.where = (ctypes.c_int * 22)(1, 0, 1, ordinal)
            self.start, self.handle, self.pool = c_uint64(), c_uint64(), c_void_p()
            self.call("cuMemAddressReserve", byref(self.start), self.size, c_size_t(), None, None)
            self.call("cuMemCreate", byref(self.handle), self.size, self.where, None)
            self.call("cuMemPoolCreate", byref(self.pool), self.where)
            self.gpu.free(self.gpu.allocate(64, pooled=True))

        def do(self, *actions):
            self.gpu.select()
            for action in actions:
                getattr(self, action)()

        def map(self): self.call("cuMemMap", self.start, self.size, None, self.handle, None)
        def unmap(self): self.call("cuMemUnmap", self.start, self.size)
        def release(self): self.call("cuMemRelease", self.handle)
        def destroy_pool(self): self.call("cuMemPoolDestroy", self.pool)
        def run_out(self): assert self.gpu.allocate(9999) is None
        def use_pool(self): self.gpu.free(self.gpu.allocate(64, pooled=True))

    first, second = Card(0), Card(1)
    first.do(*sys.argv[2:])
    print("ready", flush=True)
    input()
    threading.Thread(target=first.do, args=sys.argv[1:2], daemon=True).start()
    input()
    second.do("map", "unmap", "release", "use_pool", "run_out", "destroy_pool")
    print("done", flush=True)
    os._exit(0)
"""


@pytest.mark.parametrize("actions", ["map", "unmap map", "release", "destroy_pool", "run_out"])
def test_a_call_that_waits_for_one_card_holds_up_no_other(make_lab, actions):
    lab = make_lab(cards(2))
    log = lab.directory / "waits"
    command = [*script(TWO_CARDS), *actions.split()]
    job = lab.spawn("gpuseat", "run", "-n2", "-m2G", *command, env={"GPUSIM_WAIT_LOG": log})
    assert job.line() == "ready", job.stderr.read()
    log.write_text("")
    lab.break_machine("stuck=0")
    print(file=job.stdin, flush=True)
    eventually(log.read_text)
    assert job.communicate("\n", timeout=30)[0] == "done\n"


def test_a_failed_unmap_or_release_changes_nothing(single):
    run = Console(single, "-m", "2G")
    run(f"exec(__import__('textwrap').dedent({TWO_CARDS.split('first, second')[0]!r}))")
    run("(card := Card(0)).do('map'), card.call('cuCtxSynchronize')")
    free = "card.gpu.free_and_total_mib()[0]"
    assert run(free) == 2048 - 400 - 64
    assert run("card.gpu._driver.cuMemUnmap(card.start, c_size_t(128 * MIB))") != 0
    run("card.release()")
    assert run(free) == 2048 - 400 - 64
    run("card.unmap()")
    assert run(free) == 2048 - 400
