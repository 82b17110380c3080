"""Stands in for a container engine. Its client only prints its arguments, and waits.

The test, like a daemon, then starts the container: in mount and pid namespaces of its own, not as a
descendant of gpuseat, with no descriptor or variable of the job's, and with its cards renumbered.
"""

import csv

from lab import PROGRAMS, cards

CLIENT = """#!/bin/sh
printf '%s\\0' "$@" > "arguments.$$"
echo started
exec cat
"""
SUDO = '#!/bin/sh\nexec env -i PATH="$PATH" "$@"\n'
VERBS = {"docker": "run", "podman": "run", "apptainer": "exec"}


def install_clients(lab):
    directory = lab.directory / "engines"
    directory.mkdir()
    for name, text in {**dict.fromkeys([*VERBS, "docker-compose"], CLIENT), "sudo": SUDO}.items():
        (directory / name).write_text(text)
        (directory / name).chmod(0o755)
    lab.env["PATH"] = f"{directory}:{lab.env['PATH']}"


def arguments_of(lab, client):
    assert client.line() == "started", client.stderr.read()
    return (lab.directory / f"arguments.{client.pid}").read_text().split("\0")[:-1]


def csv_fields(line):
    return dict(field.partition("=")[::2] for field in next(csv.reader([line])))


class Specification:
    """What the options before the word IMAGE ask for. Later variables win, as in the engines."""

    def __init__(self, arguments):
        self.uuids, self.mounts, self.env, self.has_all_cards = [], [], {}, False
        options = arguments[: arguments.index("IMAGE")]
        for name, value in zip(options, [*options[1:], ""]):
            if name == "--gpus":
                self.uuids += csv_fields(value)["device"].split(",")
            elif name == "--device":
                self.uuids.append(value.removeprefix("nvidia.com/gpu="))
            elif name == "--mount":
                self.mounts.append(csv_fields(value))
            elif name in ("--env", "-e") and "=" in value:
                self.env.update([value.split("=", 1)])
            self.has_all_cards |= name == "--nv"


def start_container(host, make_lab, client, code, image_env=None, user=None):
    """Runs Python `code` in the container that `client` asks for."""
    wanted = Specification(arguments_of(host, client))
    present = [gpu["uuid"] for gpu in host.json("status")["gpus"]]
    present = [uuid for uuid in present if wanted.has_all_cards or uuid in wanted.uuids]
    inside = make_lab("".join(cards(uuid=uuid) for uuid in present))

    words = ["bwrap", "--unshare-pid", "--die-with-parent", "--clearenv"]
    words += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", PROGRAMS, "/programs"]
    for path in ("/usr", "/bin", "/lib", "/lib64"):
        words += ["--ro-bind-try", path, path]
    words += ["--ro-bind", host.prefix / "lib" / "gpuseat-sim", "/driver"]
    words += ["--bind", inside.directory / "state", "/state"]
    for mount in wanted.mounts:
        words += [
            "--ro-bind" if "readonly" in mount else "--bind",
            mount["source"],
            mount["target"],
        ]
    driver = {"LD_LIBRARY_PATH": "/driver", "GPUSIM_STATE": "/state"}
    for name, value in {**driver, **(image_env or {}), **wanted.env}.items():
        words += ["--setenv", name, value]
    prelude = "import os, sys; sys.path.append('/programs'); from checks import *\n"
    return host.spawn(*words, "/usr/bin/python3", "-uc", prelude + code, user=user)
