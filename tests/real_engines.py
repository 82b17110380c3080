"""Real Podman and Apptainer, in a mount namespace that has their settings and an ordinary user.

Images are made here from this machine's files. Nothing is pulled, and containers have no network.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from lab import DEV_CACHE, USER_A, require_root

PODMAN_SETTINGS = """
[containers]
netns = "none"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
"""
STORAGE = '[storage]\ndriver = "vfs"\ngraphroot = "{0}/images"\nrunroot = "/run/storage"\n'
# Podman's files under /run, /var/lib and /dev/shm go with the namespace. Its cleaning up
# fails if the path of its run directory has more than 50 characters.
MOUNTS = """
for place in /run /var/lib /dev/shm; do mount -t tmpfs none $place; done
install -d -m 700 -o "$1" -g "$1" /run/storage
mkdir /run/cdi && cp cdi.json /run/cdi
for name in passwd group subuid subgid; do mount --bind $name /etc/$name; done
mount --bind "$0" apptainer
mount --make-rshared /
echo ready; exec cat
"""


def add_to_image(root, *files):
    """Programs go to /bin, and the libraries that they need to where this machine has them."""
    for name in ("bin", "dev", "etc", "proc", "sys", "tmp"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for name in ("passwd", "group"):
        (root / "etc" / name).touch()
    for file in files:
        if ".so" not in Path(file).name:
            shutil.copy(file, root / "bin")
        listing = subprocess.run(["ldd", file], capture_output=True, text=True, check=False).stdout
        for library in re.findall(r"\s(/(?:usr/)?lib\S*) \(0x", listing):
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])


class Engines:
    """Starts commands as `user`. The containers' card is a simulated one of the lab `inside`."""

    def __init__(self, lab, inside, user):
        require_root()
        assert (DEV_CACHE / "apptainer").exists(), "run scripts/test --full"
        self.lab, self.inside, self.user = lab, inside, user
        self.home = lab.directory / "home"
        self.driver = lab.prefix / "lib" / "gpuseat-sim"
        files = {
            "passwd": f"root:x:0:0::/root:/bin/sh\nuser:x:{USER_A}:{USER_A}::{self.home}:/bin/sh\n",
            "group": f"root:x:0:\nuser:x:{USER_A}:\n",
            "subuid": "user:200000:65536\n",
            "subgid": "user:200000:65536\n",
            "cdi.json": json.dumps(self.device_description()),
            "containers.conf": PODMAN_SETTINGS,
            "storage.conf": STORAGE.format(self.home),
        }
        for name, text in files.items():
            (lab.directory / name).write_text(text)
        (lab.directory / "apptainer").mkdir()
        for directory in (self.home, self.home / "config"):
            directory.mkdir(0o700)
            os.chown(directory, user, user)
        self.env = {
            "HOME": self.home,
            "XDG_RUNTIME_DIR": "/run/storage",
            "XDG_CONFIG_HOME": self.home / "config",
            "CONTAINERS_CONF": lab.directory / "containers.conf",
            "CONTAINERS_STORAGE_CONF": lab.directory / "storage.conf",
            "PATH": f"{lab.env['PATH']}:{lab.directory}/apptainer/bin",
        }
        self.namespace = lab.spawn(
            "unshare", "-m", "sh", "-ec", MOUNTS, DEV_CACHE / "apptainer", str(user)
        )
        assert self.namespace.line() == "ready", self.namespace.stderr.read()
        self.run = Path(f"/proc/{self.namespace.pid}/root/run")

    def device_description(self):
        """A CDI file, which mounts the driver as that of NVIDIA's toolkit does."""
        mounts = {"/driver": self.driver, "/state": self.inside.directory / "state"}
        edits = {
            "env": ["LD_LIBRARY_PATH=/driver", "GPUSIM_STATE=/state"],
            "mounts": [
                {"hostPath": str(source), "containerPath": target, "options": ["bind"]}
                for target, source in mounts.items()
            ],
        }
        names = ["all", self.inside.simulated_use()[0]["uuid"]]
        devices = [{"name": name, "containerEdits": edits} for name in names]
        return {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}

    def replace_devices(self, description):
        (self.run / "cdi/cdi.json").write_text(json.dumps(description))

    def entering(self):
        identity = [f"--setuid={self.user}", f"--setgid={self.user}"]
        return [
            "nsenter",
            f"--target={self.namespace.pid}",
            "--mount",
            f"--wdns={self.lab.directory}",
            *identity,
        ]

    def spawn(self, *command, env=None):
        return self.lab.spawn(*self.entering(), *command, env=self.env | (env or {}))

    def call(self, *command, env=None):
        return self.lab.call(*self.entering(), *command, env=self.env | (env or {}), input="")

    def import_image(self, root):
        """Returns Podman's name for it."""
        archive = shutil.make_archive(str(self.lab.directory / root.name), "tar", root)
        result = self.call("podman", "import", archive, f"localhost/{root.name}")
        assert result.returncode == 0, result.stderr
        return f"localhost/{root.name}"

    def pause_process(self):
        """The pid of what rootless Podman leaves behind; None if there is none."""
        path = self.run / "storage/libpod/tmp/pause.pid"
        return int(path.read_text()) if path.exists() else None

    def end_pause_process(self):
        if pid := self.pause_process():
            os.kill(pid, signal.SIGKILL)
            (self.run / "storage/libpod/tmp/pause.pid").unlink()

    def close(self):
        if (self.home / "images").exists():
            self.call("podman", "rm", "--all", "--force", "--time", "0")
        self.end_pause_process()
