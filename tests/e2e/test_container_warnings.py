"""run's warnings about a container that would escape its seat."""

import shlex

import pytest
from containers import Specification, arguments_of, install_clients
from lab import cards


@pytest.fixture
def host(make_lab):
    lab = make_lab(cards(2))
    install_clients(lab)
    return lab


def warnings(host, command):
    result = host.gpuseat("run", "--", *shlex.split(command), input="")
    assert result.stdout == "started\n", "the command still runs"
    return result.stderr.splitlines()


def test_each_way_out_is_named_with_the_command_that_works(host):
    for command, cause, works in [
        ("docker run --gpus all I", "--gpus all", "docker run I"),
        ("docker run --rm --gpus=all I", "--gpus=all", "docker run --rm I"),
        ("docker run --gpus '\"all\"' I", "--gpus", "docker run I"),
        ("docker run -v a:b --gpus count=-1 I", "--gpus", "docker run -v a:b I"),
        ("docker run --gpus device=0 I", "--gpus", "docker run I"),
        ("docker run -eNVIDIA_VISIBLE_DEVICES=all I", "NVIDIA", "docker run I"),
        ("docker run --runtime nvidia I", "--runtime", "docker run --runtime nvidia I"),
        ("docker run --privileged I", "--privileged", "docker run --privileged I"),
        ("podman run --device nvidia.com/gpu=all I", "--device", "podman run I"),
        ("apptainer exec --nv -e I", "-e", "apptainer exec --nv -e I"),
        ("docker run -d I", "-d", "docker run I"),
        ("docker run -itd I -d", "-d", "docker run -it I -d"),
        ("docker run -dp 80:80 I", "-d", "docker run -p 80:80 I"),
        ("docker run --name x --detach I", "-d", "docker run --name x I"),
        ("docker run --detach=true I", "-d", "docker run I"),
        ("docker -c run container run -d I", "-d", "docker -c run container run I"),
        ("sudo A=b podman run -d I", "-d", "sudo A=b podman run I"),
    ]:
        warning, remedy = warnings(host, command)
        assert "escapes its seat" in warning and f"with {cause}" in warning.replace("-eN", "N")
        assert remedy.endswith(f": gpuseat run -- gpuseat-container {works}")


@pytest.mark.parametrize(
    "wrapper",
    [
        "nice -n 5",
        "nice -5",
        "env -u A B=c",
        "timeout -k 1 -- 60",
        "nohup",
        "stdbuf -oL ionice -c 3",
    ],
)
def test_a_wrapper_hides_nothing(host, wrapper):
    warning, remedy = warnings(host, f"{wrapper} podman run -d I")
    assert "escapes its seat: with -d" in warning
    assert remedy.endswith(f": gpuseat run -- {wrapper} gpuseat-container podman run I")


def test_an_engine_in_a_script_is_named_once_with_the_command_that_works(host):
    script = "for i in 1 2; do docker run --gpus all I; done"
    result = host.gpuseat("run", "sh", "-c", script, input="")
    warning, remedy = result.stderr.splitlines()
    assert result.stdout == "started\n" * 2 and "with --gpus all" in warning
    assert remedy.endswith("like this: gpuseat-container docker run I")


@pytest.mark.parametrize(
    ("command", "works"),
    [
        ("docker compose up", "docker run"),
        ("docker compose -f a.yml --profile gpu run trainer", "docker run"),
        ("docker-compose -p lab up -d", "docker run"),
        ("docker exec -d box true", "docker run"),
        ("docker container start -a box", "docker run"),
        ("sudo podman --log-level error exec box true", "podman run"),
        ("podman kube play pod.yml", "podman run"),
        ("apptainer instance start I box", "apptainer exec"),
        ("apptainer exec instance://box true", "apptainer exec"),
    ],
)
def test_a_container_that_cannot_be_given_a_seat_is_named(host, command, works):
    warning, remedy = warnings(host, command)
    assert "the job escapes its seat" in warning
    assert remedy.endswith(f": gpuseat run -- gpuseat-container {works} IMAGE COMMAND")


def test_what_only_looks_like_a_way_out_is_left_alone(host):
    for command in [
        "docker run I -d --gpus all",
        "docker run --rm -it I python x.py --gpus all",
        "docker run --name -d -e A=-d -w/data -uadmin I",
        "docker run --detach=false --detach-keys ctrl-d I",
        "docker run -d=false -e NVIDIA_VISIBLE_DEVICES=void --device /dev/fuse I",
        "docker ps",
        "docker compose -f up config",
        "docker run --privileged=false I",
        "nice -n 5 sh -c 'exec podman run I docker run -d'",
        "docker run --name",
        "apptainer -d exec --nv I -e",
        "gpuseat-container docker run --gpus all I",
    ]:
        assert warnings(host, command) == [], command


def test_the_suggested_command_works_when_pasted(host):
    own = ["IMAGE", "sh", "-c", "echo 'it''s' \"$HOME\" \\\n\t; é", ""]
    first = [
        "gpuseat",
        "run",
        "-n",
        "2",
        "--model",
        "Test Card",
        "docker",
        "run",
        "-d",
        "--gpus=all",
    ]
    lines = host.call(*first, *own, input="").stderr.splitlines()
    assert len(lines) == 3
    client = host.spawn("bash", "-c", "exec " + lines[2].split("instead: ")[1])
    arguments = arguments_of(host, client)
    assert arguments[-len(own) :] == own and len(Specification(arguments).uuids) == 2
    client.finish()
    assert client.stderr.read() == ""
