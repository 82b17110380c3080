"""gpuseat-container, with containers that bubblewrap starts in an engine's place."""

import os
import shlex
import shutil
import signal
from pathlib import Path

import pytest
from containers import VERBS, Specification, arguments_of, install_clients, start_container
from lab import GIB, MIB, USER_A, USER_B, assert_refused, cards, eventually, preloading

LIST_CARDS = """
import ctypes
driver, uuid, count = start_cuda(), ctypes.create_string_buffer(16), ctypes.c_int()
driver.cuDeviceGetCount(ctypes.byref(count))
print(*(driver.cuDeviceGetUuid_v2(uuid, i) or uuid.raw.hex()[:8] for i in range(count.value)))
"""
ASK_NVML = """
import ctypes, subprocess
nvml, handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
uuid = ctypes.create_string_buffer(96)
nvml.nvmlInit_v2()
def card(index):
    assert nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)) == 0
    return nvml.nvmlDeviceGetUUID(handle, uuid, 96) or uuid.value.decode()
print(mask(), *(card(int(index)) for index in mask().split(",")))
subprocess.run(["/usr/bin/env", "-i", "/usr/bin/printenv", "CUDA_VISIBLE_DEVICES"], env={})
"""
FILL = """
driver = start_cuda(with_context=True)
print(os.getpid(), can_allocate(driver, GIB), can_allocate(driver, GIB))
sys.stdin.read()
"""


@pytest.fixture
def host(make_lab):
    lab = make_lab(cards(4))
    install_clients(lab)
    return lab


def start_client(host, flags, command, **options):
    words = ["gpuseat", "run", *flags.split(), "--", "gpuseat-container", *shlex.split(command)]
    return host.spawn(*words, **options)


def specification(host, flags, command, **options):
    return Specification(arguments_of(host, start_client(host, flags, command, **options)))


def uuids(host, *indices):
    return [host.json("status")["gpus"][index]["uuid"] for index in indices]


@pytest.mark.parametrize("engine", [*VERBS, "sudo docker"])
def test_a_container_is_capped_counted_and_keeps_its_seat(host, make_lab, engine):
    client = start_client(host, "-m 2G", f"{engine} {VERBS[engine.split()[-1]]} IMAGE")
    container = start_container(host, make_lab, client, FILL)
    assert container.line() == "2 True False", container.stderr.read()
    client.finish()
    assert client.stderr.read() == ""

    [seat] = host.seats()
    assert (seat["cap"], seat["memory_used"], seat["refusals"]) == ("hard", GIB + 400 * MIB, 1)
    assert host.is_full("--device", "3")
    container.finish()
    eventually(lambda: not host.seats())


@pytest.mark.parametrize("engine", VERBS)
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("", [3, 1]),
        ("del os.environ['CUDA_VISIBLE_DEVICES']", [3, 1]),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = mask().split(',')[1]", [1]),
    ],
    ids=["plain", "no mask", "narrowed mask"],
)
def test_a_container_sees_just_its_seats_cards(host, make_lab, engine, script, expected):
    client = start_client(host, "--device 3,1", f"{engine} {VERBS[engine]} IMAGE")
    container = start_container(host, make_lab, client, script + LIST_CARDS)
    assert container.line().split() == [uuid[4:12] for uuid in uuids(host, *expected)]


@pytest.mark.parametrize(
    ("engine", "indices"), [("docker", "1,0"), ("podman", "1,0"), ("apptainer", "3,1")]
)
def test_the_mask_has_the_indices_that_nvml_gives_inside(host, make_lab, engine, indices):
    client = start_client(host, "--device 3,1", f"{engine} {VERBS[engine]} IMAGE")
    container = start_container(host, make_lab, client, ASK_NVML)
    assert container.line().split() == [indices, *uuids(host, 3, 1)], container.stderr.read()
    assert container.line() == indices, "a child with an environment of its own"


@pytest.mark.parametrize("script", ["", "del os.environ['CUDA_VISIBLE_DEVICES']"])
def test_a_container_with_part_of_the_seat_numbers_that_part(host, make_lab, script):
    narrow = ["env", "CUDA_VISIBLE_DEVICES=3", "gpuseat-container", "docker", "run", "IMAGE"]
    client = host.spawn("gpuseat", "run", "-d", "2,3", *narrow)
    container = start_container(host, make_lab, client, "print(mask())\n" + script + LIST_CARDS)
    assert (container.line(), container.line()) == ("0", uuids(host, 3)[0][4:12])


@pytest.mark.parametrize(
    "command", ["docker run --privileged", "podman run -v /dev:/dev", "apptainer exec --nvccli"]
)
def test_where_the_numbering_is_not_known_the_mask_has_uuids(host, command):
    env = specification(host, "-d 2", f"{command} IMAGE").env
    assert [env["CUDA_VISIBLE_DEVICES"]] == uuids(host, 2)


def test_on_wsl_podman_gets_the_only_device_there_is_and_the_hosts_indices(host):
    wanted = specification(host, "-d 2", "podman run IMAGE", env={"WSL_DISTRO_NAME": "Ubuntu"})
    assert (wanted.uuids, wanted.env["CUDA_VISIBLE_DEVICES"]) == (["all"], "2")


def test_status_gives_a_containers_processes_by_the_hosts_pids(host, make_lab):
    client = start_client(host, "-m 2G", "docker run IMAGE")
    container = start_container(host, make_lab, client, FILL)
    assert container.line() == "2 True False", container.stderr.read()
    client.finish()
    [seat] = host.seats()
    [pid] = seat["pids"]
    assert f"NSpid:\t{pid}\t2\n" in Path(f"/proc/{pid}/status").read_text()
    assert seat["command"].startswith("/usr/bin/python3")


def test_the_cap_is_not_hard_until_the_shim_is_in_the_container(host, make_lab):
    client = start_client(host, "-m 2G", "docker run IMAGE")
    eventually(lambda: (host.directory / f"arguments.{client.pid}").exists())
    assert host.seats()[0]["cap"] == "none" and "cap not confirmed" in host.gpuseat().stdout
    assert start_container(host, make_lab, client, "print('up'); input()").line() == "up"
    assert host.seats()[0]["cap"] == "hard"


@pytest.mark.parametrize(
    "option", ["--device", "--cdi-dirs", "--tmpdir", "--no-env", "--runscript-timeout"]
)
def test_an_apptainer_options_value_is_not_taken_for_the_image(host, option):
    own = f"apptainer exec {option} x --env CUDA_VISIBLE_DEVICES=0,1 IMAGE"
    assert specification(host, "-d 2", own).env["CUDA_VISIBLE_DEVICES"] == "2"


def test_the_cap_is_shared_with_the_rest_of_the_job(host, make_lab):
    script = "gpuseat-container docker run IMAGE"
    client = host.spawn("gpuseat", "run", "-m", "2500M", "sh", "-c", f"exec {script}")
    first = start_container(host, make_lab, client, FILL.replace("GIB)", "GIB // 2)"))
    assert first.line() == "2 True True"
    [seat] = host.seats()
    env = {"GPUSEAT_SEAT": seat["id"], "GPUSEAT_SEAT_DIR": host.ledger}
    second = start_container(host, make_lab, host.spawn(*script.split(), env=env), FILL)
    assert second.line() == "2 False False"


def test_another_user_is_capped_process_by_process_and_told_so(host, make_lab):
    client = start_client(host, "-m 2G", "docker run IMAGE", user=USER_A)
    container = start_container(host, make_lab, client, FILL, user=USER_B)
    assert container.line() == "2 True False", container.stderr.read()
    assert "the cap applies to it alone" in container.stderr.readline()


@pytest.mark.parametrize("own", [{}, {"PYTHONPATH": "/app"}])
def test_the_start_up_hook_comes_before_the_images_own_path(host, make_lab, own):
    code = "print(os.environ['PYTHONPATH'], type(sys.meta_path[0]).__name__, end=' ', flush=True)\n"
    code += "os.system('echo $PYTHONPATH')"
    client = start_client(host, "-m 2G", "docker run IMAGE")
    path = ":".join(["/.gpuseat/python", *own.values()])
    assert start_container(host, make_lab, client, code, own).line() == f"{path} AfterImport {path}"


def test_paths_with_commas_quotes_and_spaces_are_mounted(host, make_lab):
    odd = host.directory / 'a, "b" c'
    for part in ("bin", "lib/gpuseat"):
        shutil.copytree(host.prefix / part, odd / part)
    run = [odd / "bin" / "gpuseat", "run", "-m", "2G", "--dir", odd / "ledger"]
    client = host.spawn(*run, odd / "bin" / "gpuseat-container", "docker", "run", "IMAGE")
    assert start_container(host, make_lab, client, FILL).line() == "2 True False"


def test_the_commands_own_choice_of_gpus_is_replaced_and_the_rest_is_kept(host):
    own = "--gpus 'all,\"capabilities=compute,video\"' -ite NVIDIA_VISIBLE_DEVICES=all"
    own += (
        " --device /dev/nvidia0 --device=/dev/fuse -e LD_PRELOAD=libx.so -e CUDA_VISIBLE_DEVICES=0"
    )
    client = start_client(host, "-d 2,3", f"docker -H here run {own} IMAGE -d --gpus all 'a b' ''")
    arguments = arguments_of(host, client)
    both = ",".join(uuids(host, 2, 3))
    gpus = f'"device={both}","capabilities=compute,video"'
    assert arguments[:5] == ["-H", "here", "run", "--gpus", gpus]
    assert arguments[-8:] == [
        "-it",
        "--device=/dev/fuse",
        "IMAGE",
        "-d",
        "--gpus",
        "all",
        "a b",
        "",
    ]
    env = Specification(arguments).env
    assert (env["NVIDIA_VISIBLE_DEVICES"], env["CUDA_VISIBLE_DEVICES"]) == (both, "0,1")
    assert env["LD_PRELOAD"] == "/.gpuseat/libgpuseat-shim.so:libx.so"


def test_the_frameworks_variables_go_along_unless_the_command_sets_them(host):
    own = "docker run -e TF_FORCE_GPU_ALLOW_GROWTH=mine IMAGE"
    env = specification(host, "--alloc preallocate --tune --xla", own, env={"SECRET": "x"}).env
    assert (env["XLA_PYTHON_CLIENT_PREALLOCATE"], env["TF_FORCE_GPU_ALLOW_GROWTH"]) == (
        "true",
        "mine",
    )
    assert "OMP_NUM_THREADS" in env and "auto_jit" in env["TF_XLA_FLAGS"]
    assert "SECRET" not in env and "JAX_COMPILATION_CACHE_DIR" not in env


def test_a_narrowed_mask_is_not_widened(host):
    narrow = ["env", "CUDA_VISIBLE_DEVICES=1", "gpuseat-container", "podman", "run", "IMAGE"]
    client = host.spawn("gpuseat", "run", "-d", "2,3", *narrow)
    assert Specification(arguments_of(host, client)).uuids == uuids(host, 3)


def test_on_the_cpu_it_gets_no_gpu(host):
    wanted = specification(host, "--cpu", "docker run --gpus all IMAGE")
    assert (wanted.uuids, wanted.mounts, wanted.env["NVIDIA_VISIBLE_DEVICES"]) == ([], [], "void")


def test_print_gives_the_same_command_for_a_shell(host):
    command = ["docker", "run", "IMAGE", "it's", "two\nlines\\"]
    script = 'printed=$(gpuseat-container --print "$@"); eval "exec $printed"'
    client = host.spawn("gpuseat", "run", "-n", "2", "bash", "-c", script, "bash", *command)
    arguments = arguments_of(host, client)
    assert arguments[-3:] == command[-3:] and len(Specification(arguments).uuids) == 2


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "docker run"),
        ("docker", "docker run"),
        ("sudo -u", "docker run"),
        ("docker compose up", "docker run"),
        ("apptainer exec instance://box true", "name its image"),
        ("docker run -itd IMAGE", "leave out -d"),
    ],
)
def test_what_it_cannot_seat_is_refused(host, command, words):
    assert_refused(host.gpuseat("run", "gpuseat-container", *command.split()), words)


def test_it_needs_a_live_seat_and_the_engine(host):
    ended = {"GPUSEAT_SEAT": "0123456789abcdef", "GPUSEAT_SEAT_DIR": host.ledger}
    for env in ({}, ended):
        result = host.call("gpuseat-container", "docker", "run", "IMAGE", env=env)
        assert_refused(result, "gpuseat run -- gpuseat-container")
    assert host.gpuseat("run", "gpuseat-container", "/no/docker", "run").returncode == 127


@pytest.mark.parametrize("command", ["docker run", "sudo podman run", "apptainer exec"])
@pytest.mark.parametrize("way", ["{} IMAGE", "nice {} IMAGE", "sh -c '{} IMAGE'"])
def test_without_it_the_cap_is_not_called_enforced(host, command, way):
    job = host.spawn("gpuseat", "run", "-m", "2G", *shlex.split(way.format(command)))
    assert job.line() == "started" and host.seats()[0]["cap"] == "none"
    job.finish()
    [notice] = job.stderr.readlines()
    assert "not enforced" in notice and f"put gpuseat-container before '{command}'" in notice


def test_the_engine_does_not_pass_the_shim_or_the_seat_to_what_it_leaves_behind(host):
    podman = host.directory / "engines" / "podman"
    podman.write_text('#!/bin/sh\nsleep 300 >/dev/null 2>&1 &\necho "$! $LD_PRELOAD"\nexec cat\n')
    job = host.spawn("gpuseat", "run", "sh", "-c", "podman images", env=preloading("libm.so.6"))
    pause, *preloaded = job.line().split()
    try:
        assert preloaded == ["libm.so.6"] and host.seats()
        job.finish()
        eventually(lambda: not host.seats())
    finally:
        os.kill(int(pause), signal.SIGKILL)


def test_a_trials_variables_enter_its_container(host):
    client = host.directory / "engines" / "docker"
    client.write_text('#!/bin/sh\nprintf "%s\\0" "$@" > arguments\n')
    command = ["gpuseat-container", "docker", "run", "IMAGE"]
    host.gpuseat("batch", "--min", "7", "--max", "7", *command, env={"TMPDIR": host.directory})
    variables = Specification((host.directory / "arguments").read_text().split("\0")).env
    wanted = {"GPUSEAT_TRIAL": "1", "GPUSEAT_BATCH_SIZE": "7", "WANDB_MODE": "disabled"}
    assert wanted.items() <= variables.items()
