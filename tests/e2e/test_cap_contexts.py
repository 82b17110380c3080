"""What the driver takes for itself counts too, by the driver's own figure."""

import json
import time

import pytest
from cuda_jobs import Console, script
from lab import GIB, MIB, cards

FILL = "sum(2 for _ in iter(lambda: gpu.allocate(2), None))"
LOAD_MODULE = "gpu.call('cuModuleLoadData', ctypes.byref(ctypes.c_void_p()), b'kernels')"
STACK, HEAP = 0, 2


def started(lab, *flags, **options):
    run = Console(lab, *flags, **options)
    run("(gpu := Gpu())")
    return run


def set_limit(run, limit, value):
    return run(f"gpu._driver.cuCtxSetLimit({limit}, ctypes.c_size_t({value}))")


@pytest.mark.parametrize("driver", ["570.86.15", "535.54.03"])
@pytest.mark.parametrize("context", [100, 400, 900])
def test_a_job_gets_all_that_its_context_leaves(make_lab, context, driver):
    others = "[[gpu.process]]\npid = 4242\nmemory_mib = 64\n"
    lab = make_lab(f'driver = "{driver}"\n' + cards(context_mib=context) + others)
    assert started(lab, "-m", "2G")(FILL) == 2048 - context
    assert lab.simulated_use()[0]["peak"] == (2048 + 64) * MIB


def test_a_context_that_has_grown_leaves_less(make_lab):
    lab = make_lab(cards(context_mib=100, module_mib=300))
    run = started(lab, "-m", "2G")
    for _ in range(2):
        run("gpu.allocate(200)")
        run(LOAD_MODULE)
    assert run(FILL) == 2048 - 100 - 2 * (200 + 300)
    assert lab.simulated_use()[0]["peak"] == 2 * GIB


def test_growth_counts_while_a_job_only_synchronises_and_ends_with_the_context(make_lab):
    lab = make_lab(cards(context_mib=100, module_mib=300))
    run = started(lab, "-m", "2G")
    run("gpu.allocate(2)")
    run(LOAD_MODULE)
    deadline = time.monotonic() + 90
    while lab.seats()[0]["memory_used"] != 402 * MIB:
        assert time.monotonic() < deadline
        run("gpu.call('cuCtxSynchronize')")
    run("gpu.call('cuDevicePrimaryCtxRelease_v2', 0)")
    assert lab.seats()[0]["memory_used"] == 0


def test_the_driver_is_seldom_asked(single):
    log = single.directory / "calls"
    run = started(single, "-m", "8G", env={"GPUSIM_CALL_LOG": log})
    log.write_text("")
    run("[gpu.free(gpu.allocate(512)) for _ in range(5000)]")
    assert run(FILL) == 8192 - 400
    assert 0 < log.read_text().count("Processes") < 100


@pytest.mark.parametrize("machine", ["host_pids = true", "wsl = true"])
@pytest.mark.parametrize(
    ("capability", "context", "least"),
    [("7.5", 142, 1800), ("8.6", 256, 1700), ("8.0", 513, 1400), ("10.0", 768, 1200)],
)
def test_where_pids_cannot_be_matched_the_card_tells(make_lab, machine, capability, context, least):
    lab = make_lab(f"{machine}\n" + cards(compute_capability=capability, context_mib=context))
    assert started(lab, "-m", "2G")(FILL) >= least
    assert lab.simulated_use()[0]["peak"] <= 2 * GIB


def test_a_host_process_with_the_jobs_pid_is_not_taken_for_it(make_lab):
    stranger = "[[gpu.process]]\npid = 1\nmemory_mib = 3000\n"
    lab = make_lab("host_pids = true\n" + cards() + stranger)
    as_pid_1 = ["unshare", "--map-current-user", "--pid", "--fork"]
    fill = script("assert os.getpid() == 1; print(Gpu().fill())")
    result = lab.gpuseat("run", "-m", "2G", "--", *as_pid_1, *fill)
    assert 1400 <= int(result.stdout) <= 2048 - 400, result.stderr


def test_a_context_memory_that_the_user_set_wins(make_lab):
    lab = make_lab(cards(context_mib=100, module_mib=50))
    run = started(lab, "-m", "1G", "--context-memory", "416M")
    run(LOAD_MODULE)
    assert run(FILL) == 608


def test_a_small_slice_starts_where_contexts_are_small(make_lab):
    lab = make_lab(cards(compute_capability="7.5"))
    result = lab.gpuseat("run", "-m", "512M", *script("print(Gpu().fill())"))
    assert (result.stdout, result.stderr.count("\n")) == ("384\n", 1)


def test_a_second_worker_is_refused_by_what_the_first_measured(make_lab):
    lab = make_lab(cards(context_mib=900))
    run = started(lab, "-m", "1600M")
    assert run(f"__import__('subprocess').run({script('Gpu()')}).returncode") == 1
    assert lab.simulated_use()[0]["peak"] == 900 * MIB


@pytest.mark.parametrize("machine", ["", "host_pids = true"])
def test_a_large_heap_or_stack_is_held_to_the_cap(make_lab, machine):
    lab = make_lab(f"{machine}\n" + cards())
    run = started(lab, "-m", "2G")
    free, _ = run("gpu.free_and_total_mib()")
    assert [set_limit(run, HEAP, size) for size in (4 * GIB, 2**64 - 1)] == [2, 2]
    assert set_limit(run, STACK, 64 * 1024) == 2
    assert set_limit(run, HEAP, 1032 * MIB) == 0
    assert run("gpu.free_and_total_mib()")[0] == free - 1024
    assert set_limit(run, HEAP, 8 * MIB) == 0
    assert run(FILL) == free
    assert lab.simulated_use()[0]["peak"] <= 2 * GIB


@pytest.mark.parametrize(
    ("capability", "gpus", "least"),
    [("8.0", 1, 96), ("9.0", 1, 256), ("10.0", 1, 256), ("8.0", 2, 700)],
)
def test_frameworks_leave_room_for_libraries(make_lab, capability, gpus, least):
    lab = make_lab(cards(2, compute_capability=capability))
    job = lab.spawn("gpuseat", "hold", "-n", str(gpus), "-m", "4G", "--context-memory", "500M")
    seat = json.loads(job.line())
    assert seat["gpus"][0]["framework_memory"] <= (4096 - 500 - least) * MIB
    assert float(seat["env"]["GPUSEAT_JAX_FRACTION"]) * 4096 <= 4096 - 500 - least
    assert int(seat["env"]["GPUSEAT_TENSORFLOW_RESERVE_MIB"]) >= least
