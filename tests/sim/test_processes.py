"""Memory and process lists shared between processes, however those end."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pynvml as n
import pytest
from sim.client import OUT_OF_MEMORY, Result, cu, ok, start, used_mib
from sim.support import GIB, MIB, card, on, report, wait_until


@contextlib.contextmanager
def neighbour(then="input()"):
    """A process that holds 1 GiB, and then runs some code."""
    code = f"import os; from sim.client import *; start(); cu.cuMemAlloc({GIB}); print()\n{then}"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-uc", code], stdin=pipe, stdout=pipe) as process:
        try:
            assert process.stdout.readline() == b"\n"
            yield process
        finally:
            process.kill()


def listed():
    n.nvmlInit()
    processes = n.nvmlDeviceGetComputeRunningProcesses(n.nvmlDeviceGetHandleByIndex(0))
    return {process.pid: process.usedGpuMemory // MIB for process in processes}


@on(card())
def test_a_neighbours_memory_is_listed_and_unavailable():
    start()
    with neighbour() as other:
        assert listed() == {os.getpid(): 100, other.pid: 1124}
        assert cu.cuMemAlloc(3 * GIB)[0] == OUT_OF_MEMORY
    wait_until(lambda: used_mib() == 0)
    ok(cu.cuMemFree(ok(cu.cuMemAlloc(3 * GIB))))
    (gpu,) = report()
    assert (gpu["used"], gpu["peak"]) == (100 * MIB, 3172 * MIB)
    assert gpu["processes"] == [
        {"pid": os.getpid(), "used": 100 * MIB, "peak": 3172 * MIB},
        {"pid": other.pid, "used": 0, "peak": 1124 * MIB},
    ]


@on("release_delay_ms = 1000\n" + card())
def test_memory_comes_back_late_whether_or_not_anyone_looks():
    with neighbour() as other:
        time.sleep(1.6)
    assert listed() == {other.pid: 1124}
    time.sleep(1.6)
    assert listed() == {}


@pytest.mark.parametrize(
    "ending", ["os.execvp('cat', ['cat'])", "os.read(0, 1) if os.fork() == 0 else os._exit(0)"]
)
@on(card())
def test_memory_passes_to_neither_a_new_program_nor_a_child(ending):
    with neighbour(ending):
        wait_until(lambda: listed() == {})


@on(card())
def test_a_process_stopped_or_killed_inside_a_call_blocks_nobody():
    start()
    with neighbour(f"while True: cu.cuMemFree(cu.cuMemAlloc({GIB})[1])") as other:
        for _ in range(50):
            other.send_signal(signal.SIGSTOP)
            os.waitpid(other.pid, os.WUNTRACED)
            ok(cu.cuMemFree(ok(cu.cuMemAlloc(GIB))))
            other.send_signal(signal.SIGCONT)
            time.sleep(0.002)
        other.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        assert listed()[other.pid] in (1124, 2148)
    wait_until(lambda: used_mib() == 0)


@on(card(compute_mode="exclusive"))
def test_an_exclusive_card_takes_one_process():
    ok(cu.cuInit(0))
    with neighbour():
        assert cu.cuCtxCreate(0, 0)[0] == Result.CUDA_ERROR_DEVICE_UNAVAILABLE
    wait_until(lambda: listed() == {})
    start()


@on("host_pids = true\n" + card())
def test_a_container_sees_pids_that_are_not_its_own():
    start()
    ((pid, size),) = listed().items()
    assert size == 100
    assert not os.path.exists(f"/proc/{pid}")


@on("mig")
def test_mig_instances_have_separate_memory():
    start(device=1)
    assert cu.cuMemAlloc(10 * GIB)[0] == OUT_OF_MEMORY
    assert [instance["used"] // MIB for instance in report()[0]["mig"]] == [0, 400, 0]
