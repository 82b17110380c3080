"""The hard cap, judged by the simulator's own count."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from cuda_jobs import Console, script
from lab import (
    GIB,
    MIB,
    PROGRAMS,
    assert_refused,
    cards,
    eventually,
    nvidia_headers,
    preloading,
)

CONTEXT = 704
ROOM = 2048 - CONTEXT
A100_CONTEXT = 400
ENTRIES = """plain pitched managed small array array_3d mipmap async async_ptsz pool pool_ptsz graph
    graph_node graph_node_v2 capture mapped retained context context_v3 context_v4
    detached""".split()  # noqa: SIM905


@pytest.fixture
def card(make_lab):
    """With contexts as large as they come, so that no slack hides a miscount."""
    return make_lab(cards(memory_mib=65536, context_mib=CONTEXT))


def entry_points(compile_c, route):
    flags = ["-DLINKED", "-lcuda"] if route == "linked" else []
    return [compile_c("entry_points.c", f"entry_points-{len(flags)}", *flags), route]


@pytest.mark.parametrize("route", ["linked", "dlsym", "proc_address_v1", "proc_address_v2"])
@pytest.mark.parametrize("entry", ENTRIES)
def test_every_entry_point_on_every_route(card, compile_c, route, entry):
    result = card.gpuseat("run", "-m", "2G", *entry_points(compile_c, route), entry)
    assert result.returncode == 0, result.stderr
    pieces = ROOM // (CONTEXT if entry.startswith(("context", "detached")) else 64)
    # A small allocation is refused as soon as a whole page would be.
    assert int(result.stdout.split()[0]) in (pieces, pieces - (entry == "small"))
    assert result.stdout.split()[1:] == [str(n) for n in (ROOM // 64, ROOM, 2048, 2048)]
    assert 2 * GIB - 64 * MIB < card.simulated_use()[0]["peak"] <= 2 * GIB
    assert result.stderr.count("\n") == 1
    assert "cap of 2048 MiB, not the card" in result.stderr and "--memory 3G" in result.stderr


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_whole_seat_is_not_capped(card, compile_c, entry):
    result = card.gpuseat("run", *entry_points(compile_c, "proc_address_v2"), entry)
    assert (result.stdout.split()[:2], result.stderr) == (["48", "48"], "")
    assert int(result.stdout.split()[-1]) > 60000


def test_threads_and_forks_neither_overrun_nor_leak(card, compile_c):
    result = card.gpuseat(
        "run", "-m", "2G", compile_c("threads.c", "threads", "-lcuda", "-pthread")
    )
    refusals, before, after = map(int, result.stdout.split())
    assert refusals > 100 and before == after == ROOM
    assert card.simulated_use()[0]["peak"] <= 2 * GIB


def test_absurd_sizes_and_bad_frees_change_nothing(card):
    run = Console(card, "-m", "2G")
    address = run("(gpu := Gpu()).allocate(64)")
    assert run("[gpu.allocate(mib) for mib in (2**44 - 1, 2**43, 2**26)]") == [None] * 3
    assert run(f"gpu._driver.cuMemFree_v2(ctypes.c_ulonglong({address + 8}))") != 0
    assert run("gpu.free_and_total_mib()") == [ROOM - 64, 2048]


def test_free_memory_follows_the_jobs_own_allocations_on_each_card(server):
    neighbour, run = (Console(server, "-d", "5,2", "-m", "8G") for _ in range(2))
    run("(gpus := [Gpu(0), Gpu(1)])")
    free = "[gpu.select() or gpu.free_and_total_mib()[0] for gpu in gpus]"
    room = 8192 - A100_CONTEXT
    assert run(free) == [room] * 2
    assert neighbour("Gpu(1).fill()") == room // 32 * 32
    run("gpus[1].allocate(1000)")
    assert run(free) == [room, room - 1000]
    assert [gpu["index"] for gpu in server.simulated_use() if gpu["used"] > GIB] == [2]


WORKERS = {
    "fork": "multiprocessing.get_context('fork').Process(target=exec, args=[work]).start()",
    "spawn": "multiprocessing.get_context('spawn').Process(target=exec, args=[work]).start()",
    "subprocess": "subprocess.Popen([sys.executable, '-c', work])",
    "own environment": "subprocess.Popen([sys.executable, '-c', work], env=bare)",
    "own preload": "subprocess.Popen(['env', 'LD_PRELOAD=libm.so.6', sys.executable, '-c', work])",
}


@pytest.mark.parametrize("way", WORKERS)
def test_workers_share_one_cap(card, way):
    work = script("os.write(1, b'%d\\n' % Gpu().allocate(1024).__bool__()); signal.pause()")[2]
    parent = script(f"""
        import multiprocessing, subprocess
        work = "import signal; " + {work!r}
        bare = {{name: os.environ[name] for name in ("LD_LIBRARY_PATH", "GPUSIM_STATE")}}
        for _ in range(3):
            {WORKERS[way]}
        input()
        print(Gpu().fill(), flush=True)
        input()""")
    job = card.spawn("gpuseat", "run", "-m", "6G", *parent)
    assert [job.line() for _ in range(3)] == ["1"] * 3
    print(file=job.stdin, flush=True)
    assert int(job.line()) == 6144 - 4 * CONTEXT - 3 * 1024
    assert card.simulated_use()[0]["peak"] <= 6 * GIB


def test_a_worker_stopped_or_killed_in_an_allocation_delays_nobody(card):
    worker = script("""
        gpu = Gpu()
        gpu.allocate(1024)
        if os.fork() == 0:  # a child that outlives it must not keep its share
            sys.stdin.read()
            os._exit(0)
        print(os.getpid(), flush=True)
        while True:
            gpu.free(gpu.allocate(512))""")
    held = card.spawn("gpuseat", "hold", "-m", "4G")
    env = json.loads(held.line())["env"]
    run = Console(card, "-m", "100%", env=env)
    run("(gpu := Gpu())")
    for _ in range(20):
        job = card.spawn(*worker, env=env)
        job.line()
        time.sleep(0.003)
        job.send_signal(signal.SIGSTOP)
        assert run("gpu.free(gpu.allocate(64))") is None
        assert run("gpu.allocate(2048)") is None
        job.kill()
        job.wait()
        assert run("gpu.free_and_total_mib()") == [4096 - CONTEXT, 4096]


def test_a_pool_gives_back_to_other_workers_when_it_synchronises(card):
    env = json.loads(card.spawn("gpuseat", "hold", "-m", "4G").line())["env"]
    first, second = (Console(card, "-m", "50%", env=env) for _ in range(2))
    first("(gpu := Gpu()).free(gpu.allocate(1024, pooled=True))")
    assert card.seats()[0]["memory_used"] == (CONTEXT + 1024) * MIB
    first("gpu.call('cuCtxSynchronize')")
    assert card.seats()[0]["memory_used"] == CONTEXT * MIB
    assert second("Gpu().fill()") == ROOM


def test_a_nested_job_is_held_to_the_outer_cap_too(card):
    env = json.loads(card.spawn("gpuseat", "hold", "-m", "4G").line())["env"]
    assert card.spawn(
        *script("Gpu().allocate(2048); print(1, flush=True); input()"), env=env
    ).line()
    run = Console(card, "-m", "3G", env=env)
    assert run("Gpu().fill()") == 4096 - 2048 - 2 * CONTEXT
    assert "outer seat's cap of 4096 MiB" in run.job.stderr.readline()


def test_a_seat_too_small_for_a_context_says_so(card):
    result = card.gpuseat("run", "-m", "512M", *script("Gpu()"))
    assert "CUDA cannot start in 512 MiB" in result.stderr and "error 2" in result.stderr
    assert card.simulated_use()[0]["peak"] == 0


def test_mig_instances_are_capped(make_lab):
    assert (
        Console(make_lab("mig"), "-d", "0:1", "-m", "2G")("Gpu().fill()")
        == (2048 - A100_CONTEXT) // 32 * 32
    )


def test_in_a_container_a_seats_use_is_not_counted_twice(make_lab):
    lab = make_lab("host_pids = true\n" + cards(reserved_mib=0))
    assert Console(lab, "-m", "8G")("Gpu().fill()") > 7168
    assert not lab.is_full("-m", "8G")


@pytest.mark.parametrize(
    ("devices", "overwrite", "expected"),
    [
        ("5", "os.environ['CUDA_VISIBLE_DEVICES'] = '0'", [5]),
        ("5", "del os.environ['CUDA_VISIBLE_DEVICES']", [5]),
        ("5", "os.environ.update(CUDA_VISIBLE_DEVICES='0,-1,3')", [5]),
        ("5,3", "os.environ['CUDA_VISIBLE_DEVICES'] = '1, 0'", [3, 5]),
        ("5,3", "os.environ['CUDA_VISIBLE_DEVICES'] = '3'", [3]),
        ("5,3", "os.environ['CUDA_VISIBLE_DEVICES'] = os.environ['GPUSEAT_UUIDS'][-40:-20]", [3]),
    ],
)
def test_a_job_stays_on_its_cards(server, devices, overwrite, expected):
    uuids = [gpu["uuid"][4:] for gpu in server.simulated_use()]
    result = server.gpuseat(
        "run", "-d", devices, *script(f"{overwrite}; print(*Gpu().visible_uuids())")
    )
    assert result.stdout.split() == [uuids[index] for index in expected], result.stderr
    assert [gpu["index"] for gpu in server.simulated_use() if gpu["peak"]] == expected[:1]


def test_a_script_that_drops_the_device_order_stays_too(make_lab):
    lab = make_lab("workstation")
    lab.gpuseat("run", "-d", "0", *script("del os.environ['CUDA_DEVICE_ORDER']; Gpu()"))
    assert [gpu["index"] for gpu in lab.simulated_use() if gpu["peak"]] == [0]


@pytest.mark.parametrize("mask", ["3", "0,1", "5,6", "GPU-9e37", "", "-1"])
def test_a_mask_outside_the_seat_gets_no_gpu(server, mask):
    result = server.gpuseat(
        "run", "-d", "5", "env", f"CUDA_VISIBLE_DEVICES={mask}", *script("Gpu()")
    )
    assert "cuInit failed" in result.stderr
    assert ("outside this job's seat of 1 GPU" in result.stderr) == (mask not in ("", "-1"))
    assert not any(gpu["peak"] for gpu in server.simulated_use())


def test_a_nested_claim_reads_an_overwritten_mask_the_same_way(server):
    env = json.loads(server.spawn("gpuseat", "hold", "-d", "5,3").line())["env"]
    assert server.mask(env={**env, "CUDA_VISIBLE_DEVICES": "0"}) == "5"
    outside = {**env, "CUDA_VISIBLE_DEVICES": "7"}
    assert_refused(server.gpuseat("run", "true", env=outside), "outside the seat")


def test_status_shows_use_peak_and_idleness(card):
    run = Console(card, "-m", "4G")
    run("0")
    assert card.seats()[0]["activity"] == "untouched"
    assert "never touched its GPU" in card.gpuseat().stdout
    run("(gpu := Gpu()).free(gpu.allocate(2048)), gpu.allocate(320), gpu.allocate(9999)")
    (seat,) = card.seats()
    assert (seat["memory_used"], seat["memory_peak"]) == (GIB, (2048 + CONTEXT) * MIB)
    assert (seat["cap"], seat["activity"], seat["refusals"]) == ("hard", "active", 1)
    assert "uses 1 GiB, peak 2.7 GiB, has hit its cap" in card.gpuseat().stdout
    eventually(lambda: "idle for" in card.gpuseat("--idle-after", "1s").stdout)


def test_a_quiet_job_on_a_working_card_is_not_called_idle(make_lab):
    lab = make_lab(cards(utilisation=90, context_mib=CONTEXT))
    Console(lab)("Gpu()")
    (seat,) = lab.json("status", "--idle-after", "0")["gpus"][0]["seats"]
    assert (seat["activity"], seat["cap"], seat["memory_used"]) == (None, "none", CONTEXT * MIB)


@pytest.mark.parametrize("kind", ["static", "setuid", "docker"])
def test_a_cap_that_cannot_reach_the_program_is_not_called_enforced(card, kind):
    program = card.directory / kind
    flags = ["-static"] if kind == "static" else []
    subprocess.run(["gcc", *flags, PROGRAMS / "occupy.c", "-o", program], check=True)
    if kind == "setuid":
        if os.geteuid() != 0:
            program = "/usr/bin/su"
        else:
            os.chown(program, 61001, 0)
            program.chmod(0o4755)
    job = card.spawn("gpuseat", "run", "-m", "2G", program, "60000")
    assert "the cap is not enforced" in job.stderr.readline()
    if program != "/usr/bin/su":
        assert card.seats()[0]["cap"] == "none" and "cap not enforced" in card.gpuseat().stdout


@pytest.mark.parametrize("route", ["next", "handle"])
def test_another_preloaded_wrapper_still_sees_each_call_once(card, compile_c, route):
    other = compile_c("other_preload.c", "other.so", "-shared", "-fPIC")
    command = [*entry_points(compile_c, "linked"), "plain"]
    result = card.gpuseat("run", "-m", "2G", *command, env={**preloading(other), "ROUTE": route})
    assert result.stdout.split()[:2] == [str(ROOM // 64)] * 2
    assert result.stderr.count("seen") == 2 * (ROOM // 64)


@pytest.mark.parametrize("sanitizer", ["address", "thread", "undefined"])
def test_a_sanitizer_build_is_capped_and_undisturbed(card, compile_c, sanitizer):
    program = compile_c("entry_points.c", f"with-{sanitizer}", f"-fsanitize={sanitizer}")
    # ThreadSanitizer needs the address layout of older kernels.
    command = ["setarch", "-R", program, "dlsym", "async"]
    result = card.gpuseat("run", "-m", "2G", *command)
    assert (result.returncode, result.stderr.count("\n")) == (0, 1), result.stderr
    assert result.stdout.split()[0] == str(ROOM // 64)


def test_a_go_program_is_capped_and_starts_children(card, prefix):
    program = card.directory / "in-go"
    env = {
        **os.environ,
        "CGO_CFLAGS": f"-isystem {nvidia_headers()}",
        "CGO_LDFLAGS": f"-L{prefix}/lib/gpuseat-sim -lcuda",
    }
    subprocess.run(["go", "build", "-o", program, PROGRAMS / "fill.go"], env=env, check=True)
    assert card.gpuseat("run", "-m", "2G", program).stdout.split() == [str(ROOM), "child"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_shells_are_undisturbed(card, shell):
    lines = (
        "exec 3>f 9<f; echo a >&3; cat <&9 | tr a b; (exit 3); echo $? $(env X=1 printenv X) & wait"
    )
    result = card.gpuseat("run", "-m", "2G", shell, "-c", lines)
    assert (result.stdout, result.stderr) == ("b\n3 1\n", "")


def test_an_empty_seat_variable_lets_a_child_go(card):
    free = script("print(Gpu().free_and_total_mib()[1])")
    assert int(card.gpuseat("run", "-m", "2G", "env", "GPUSEAT_SEAT=", *free).stdout) > 60000


def test_the_python_hook_runs_the_users_own_and_leaves_no_trace(card):
    (card.directory / "sitecustomize.py").write_text("print('mine')")
    code = "import sitecustomize, sys; print(sitecustomize.__file__, sys.path)"
    command = [sys.executable, "-c", code]
    env = {"PYTHONPATH": card.directory}
    assert (
        card.gpuseat("run", "-m", "2G", *command, env=env).stdout
        == card.call(*command, env=env).stdout
    )
    assert card.gpuseat("run", "-m", "2G", sys.executable, "-c", "pass").stderr == ""


@pytest.mark.parametrize(
    "setting",
    [
        "ulimit -n 48; exec",
        'for n in $(seq 40 90); do eval "exec $n</dev/null"; done; exec',
    ],
    ids=["few descriptors", "many descriptors"],
)
def test_the_cap_does_not_depend_on_descriptor_numbers(card, setting):
    command = ["gpuseat", "run", "-m", "2G", *script("print(Gpu().fill())")]
    assert int(card.call("bash", "-c", f'{setting} "$@"', "bash", *command).stdout) == ROOM


def test_naming_another_ledger_does_not_lift_the_cap(card):
    inner = ["gpuseat", "run", "--dir", "other", *script("print(Gpu().fill())")]
    assert int(card.gpuseat("run", "-m", "2G", *inner).stdout) == ROOM


def test_a_child_without_a_mask_is_given_the_seats(server):
    unset = ["env", "-u", "CUDA_VISIBLE_DEVICES", "printenv", "CUDA_VISIBLE_DEVICES"]
    mask = server.gpuseat("run", "-d", "5", *unset).stdout.strip()
    assert mask == "5"


def test_workers_numbered_from_0_get_different_cards(server):
    worker = script("print(*Gpu().visible_uuids())")
    launcher = 'for n in 0 1 2 3; do CUDA_VISIBLE_DEVICES=$n "$@"; done'
    result = server.gpuseat("run", "-n4", "--exclude=0,1,6,7", "sh", "-c", launcher, "sh", *worker)
    assert len(set(result.stdout.split())) == 4
