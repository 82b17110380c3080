"""Jobs in real Podman, rootful and rootless, and in real Apptainer."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from containers import Specification, arguments_of, install_clients
from lab import DEV_CACHE, USER_A, cards, eventually
from libcs import SEATED, build_for_musl, build_for_old_glibc, old_glibc
from real_engines import Engines, add_to_image

pytestmark = pytest.mark.full
USERS = {"rootful podman": 0, "rootless podman": USER_A, "apptainer": USER_A}
APPTAINER = DEV_CACHE / "apptainer/bin/apptainer"
# --help leaves these out.
HIDDEN_OPTIONS = {
    "podman": "",
    "apptainer": "containlibs docker-password docker-username pwd tmpdir",
}


class Engine(Engines):
    """One engine, as one user, with an image in the directory `root`."""

    def __init__(self, lab, inside, kind):
        super().__init__(lab, inside, USERS[kind])
        self.is_podman = kind.endswith("podman")
        self.root = lab.directory / "image"
        add_to_image(self.root, "/bin/sh", "/bin/cat", "/usr/bin/printenv")

    def command(self, *options):
        """The words before those of the job."""
        if self.is_podman:
            image = self.import_image(self.root)
            self.end_pause_process()  # so that the job's Podman is the user's first
            return ["podman", "run", "--rm", "-i", *options, image]
        # --nv finds no driver on this machine, and only warns.
        driver = f"{self.driver}:/driver,{self.inside.directory}/state:/state"
        own = ["-B", driver, "--env", "LD_LIBRARY_PATH=/driver", "--env", "GPUSIM_STATE=/state"]
        return ["apptainer", "--silent", "exec", *own, *options, self.root]

    def seated(self, flags, *job, options=(), env=None):
        run = ["gpuseat", "run", *flags.split(), "--", "gpuseat-container"]
        return self.spawn(*run, *self.command(*options), *job, env=env)


@pytest.fixture(params=USERS)
def engine(request, make_lab):
    engine = Engine(make_lab(cards()), make_lab(cards()), request.param)
    yield engine
    engine.close()


def only(*kinds):
    return pytest.mark.parametrize("engine", kinds, indirect=True)


def test_a_container_is_capped_shown_by_its_hosts_pid_and_frees_its_seat(engine, compile_c):
    add_to_image(engine.root, compile_c("allocate.c", "allocate"), engine.driver / "libcuda.so.1")
    script = "allocate take 2100; allocate take 1000 say $CUDA_VISIBLE_DEVICES hang & cat; kill $!"
    options = [] if engine.is_podman else ["--pid"]
    job = engine.seated("-m 2G", "sh", "-c", script, options=options)
    assert job.line() == "0", job.stderr.read()
    [seat] = engine.lab.seats()
    assert (seat["cap"], seat["refusals"]) == ("hard", 1) and seat["memory_used"] >= 1000 << 20
    programs = [Path(f"/proc/{pid}/comm").read_text().strip() for pid in seat["pids"]]
    assert "allocate" in programs and 1 not in seat["pids"]
    job.finish()
    assert "cap of 2048 MiB" in job.stderr.readline()
    eventually(lambda: not engine.lab.seats())


@only("rootful podman", "rootless podman")
def test_a_container_keeps_its_seat_when_podman_is_killed(engine):
    add_to_image(engine.root, "/bin/sleep")
    job = engine.seated("", "sh", "-c", "echo up; exec sleep 300")
    assert job.line() == "up", job.stderr.read()
    job.kill()
    job.wait()
    eventually(lambda: [seat["command"] for seat in engine.lab.seats()] == ["sleep 300"])
    engine.call("podman", "kill", "--all")
    eventually(lambda: not engine.lab.seats())


@only("rootless podman")
@pytest.mark.parametrize("wrapper", [[], ["nice"], ["sh", "-c", '"$@"; true', "sh"]])
def test_podmans_pause_process_does_not_keep_the_seat(engine, wrapper):
    words = [*wrapper, *engine.command(), "sh", "-c", "echo up; cat"]
    job = engine.spawn("gpuseat", "run", "-m", "2G", *words)
    assert job.line() == "up", job.stderr.read()
    [seat] = engine.lab.seats()
    assert seat["cap"] == "none" and job.pid in seat["pids"]
    job.finish()
    assert "put gpuseat-container before 'podman run'" in job.stderr.read()
    eventually(lambda: not engine.lab.seats())
    assert Path(f"/proc/{engine.pause_process()}").exists()


@only("rootless podman")
def test_a_sweep_of_containers_ends(engine):
    line = shlex.join(["gpuseat-container", *engine.command(), "printenv", "GPUSEAT_SEAT"])
    (engine.home / "jobs.txt").write_text(f"{line}\n{line} HOME\n")
    result = engine.call("env", "-C", engine.home, "gpuseat", "sweep", "-m", "2G", "jobs.txt")
    assert result.returncode == 0, result.stdout + result.stderr
    eventually(lambda: not engine.lab.seats())
    assert Path(f"/proc/{engine.pause_process()}").exists()


@only("apptainer")
@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; true', "sh"]])
def test_plain_apptainer_runs_quietly_on_the_seats_card(engine, wrapper):
    # Without /tmp, the container does not have gpuseat's files.
    job = ["sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES,$LD_PRELOAD"; cat']
    job = engine.spawn("gpuseat", "run", *wrapper, *engine.command("--no-mount", "tmp,cwd"), *job)
    assert job.line() == "0,", job.stderr.read()
    assert engine.lab.is_full()
    job.finish()
    assert job.stderr.read() == ""
    eventually(lambda: not engine.lab.seats())


@pytest.mark.parametrize("libc", ["musl", "glibc 2.17"])
def test_an_image_with_another_libc_runs_in_its_seat(engine, libc):
    shutil.rmtree(engine.root)
    add_to_image(engine.root)
    if libc == "musl":
        build_for_musl(engine.root / "bin/program")
        (engine.root / "lib").mkdir()
        shutil.copy(next(Path("/lib").glob("ld-musl-*.so.1")), engine.root / "lib")
    else:
        build_for_old_glibc(engine.root / "bin/program", libraries="/lib64")
        shutil.copytree(old_glibc() / "lib64", engine.root / "lib64", symlinks=True)
    job = engine.seated("-m 2G", "/bin/program")
    assert [job.line() for _ in SEATED] == SEATED, job.stderr.read()
    assert engine.lab.seats()[0]["cap"] == "hard"
    job.finish()
    assert job.stderr.read() == ""


def test_values_with_commas_and_equals_signs_arrive_whole(engine):
    flags = '--xla_a=1,2 --xla_b="c d"'
    job = engine.seated("--deterministic", "printenv", "XLA_FLAGS", env={"XLA_FLAGS": flags})
    assert flags in job.line(), job.stderr.read()


@only("rootless podman")
def test_on_wsl_podman_is_given_a_device_that_exists(engine):
    devices = engine.device_description()
    del devices["devices"][1]
    engine.replace_devices(devices)
    job = engine.seated("", "printenv", "GPUSIM_STATE", env={"WSL_DISTRO_NAME": "Ubuntu"})
    assert job.line() == "/state", job.stderr.read()


@pytest.mark.parametrize(
    "verb",
    ["podman", "podman run", "apptainer", "apptainer exec", "apptainer run", "apptainer shell"],
)
def test_each_option_of_the_engine_is_read_as_the_engine_reads_it(single, verb):
    name, *verb = verb.split()
    real = [APPTAINER if name == "apptainer" else "/usr/bin/podman", *verb]
    listing = single.call(*real, "--help").stdout
    rows = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( \S+)?(?:  |$)", listing, re.MULTILINE)
    options = {word: bool(value) for *words, value in rows for word in words if word}
    assert len(options) > 10
    for option in HIDDEN_OPTIONS[name].split() if verb else []:
        result = single.call(*real, f"--{option}")
        assert "unknown flag" not in result.stderr
        options[f"--{option}"] = "needs an argument" in result.stdout + result.stderr

    install_clients(single)
    for option in options.keys() - {"-d", "--detach"}:
        given = [option, "a=b"] if options[option] else [option]
        words = [name, *verb, *given] if verb else [name, *given, "run"]
        # The first mask is the engine's and is replaced. The second belongs to the job.
        own = ["--env", "CUDA_VISIBLE_DEVICES=7"]
        client = single.spawn("gpuseat", "run", "gpuseat-container", *words, *own, "IMAGE", *own)
        arguments = arguments_of(single, client)
        assert Specification(arguments).env["CUDA_VISIBLE_DEVICES"] != "7", option
        assert arguments[-3:] == ["IMAGE", *own], option
        client.communicate()
