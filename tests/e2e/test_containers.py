"""gpuseat-container, with containers that bubblewrap starts in an engine's place."""

import shlex
import shutil

import pytest
from containers import VERBS, Specification, arguments_of, install_clients, start_container
from lab import GIB, MIB, USER_A, USER_B, assert_refused, cards, eventually

LIST_CARDS = """
import ctypes
driver, uuid, count = start_cuda(), ctypes.create_string_buffer(16), ctypes.c_int()
driver.cuDeviceGetCount(ctypes.byref(count))
print(*(driver.cuDeviceGetUuid_v2(uuid, i) or uuid.raw.hex()[:8] for i in range(count.value)))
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
    assert (seat["cap"], seat["memory_used"], seat["refusals"]) == ("hard", GIB + 704 * MIB, 1)
    assert host.is_full("--device", "3")
    container.finish()
    eventually(lambda: not host.seats())


@pytest.mark.parametrize("engine", VERBS)
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("", [3, 1]),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = '0'", [3]),
        ("os.environ.update(CUDA_DEVICE_ORDER='PCI_BUS_ID', CUDA_VISIBLE_DEVICES='0')", [3]),
    ],
    ids=["plain", "overwritten mask", "in PCI order"],
)
def test_a_container_sees_just_its_seats_cards(host, make_lab, engine, script, expected):
    client = start_client(host, "--device 3,1", f"{engine} {VERBS[engine]} IMAGE")
    container = start_container(host, make_lab, client, script + LIST_CARDS)
    assert container.line().split() == [uuid[4:12] for uuid in uuids(host, *expected)]


def test_the_cap_is_shared_with_the_rest_of_the_job(host, make_lab):
    script = "gpuseat-container docker run IMAGE"
    client = host.spawn("gpuseat", "run", "-m", "3G", "sh", "-c", f"exec {script}")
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
    assert env["NVIDIA_VISIBLE_DEVICES"] == env["CUDA_VISIBLE_DEVICES"] == both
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
def test_without_it_the_cap_is_not_called_enforced(host, command):
    job = host.gpuseat("run", "-m", "2G", *command.split(), "IMAGE", input="")
    assert (
        "not enforced" in job.stderr and f"put gpuseat-container before '{command}'" in job.stderr
    )
