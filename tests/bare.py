"""An ordinary user's machine without the build's libraries, in a private mount namespace."""

import glob
import os
import shutil
import subprocess

from lab import REPOSITORY, USER_A, require_root

HIDDEN = [
    *(f"/usr/include/{name}" for name in ("fmt", "nlohmann", "toml++", "re2", "zlib.h", "zconf.h")),
    *(f"/usr/lib/*/{name}" for name in ("libre2.*", "libz.a", "libz.so")),
]
# An overlay on /usr in which files can be removed, and empty package lists.
ENTER = """set -e
mount -t tmpfs none "$1"; mkdir "$1/upper" "$1/work"
mount -t overlay none -o "lowerdir=/usr,upperdir=$1/upper,workdir=$1/work" /usr
mount -t tmpfs none /var/lib/apt/lists
rm -rf $2
shift 2
exec "$@"
"""
NETWORK_SETTINGS = ("PIP_", "SSL_", "REQUESTS_", "CONDA_CHANNEL_ALIAS")


class BareMachine:
    """Has a repository of the working tree's files, and a virtual environment with pip."""

    def __init__(self, home):
        require_root()
        self.home = home
        self.source = home / "source"
        self.python = home / "env" / "bin" / "python"
        listed = subprocess.check_output(
            ["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=REPOSITORY, text=True
        )
        for name in listed.split("\0"):
            if (REPOSITORY / name).is_file():
                (self.source / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, self.source / name)
        git = ["git", "-C", self.source, "-c", "user.name=Test", "-c", "user.email=t@localhost"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
            subprocess.run([*git, *step], check=True, capture_output=True)
        for name in ("overlay", "nothing"):
            (home / name).mkdir()
        subprocess.run(["/usr/bin/python3", "-m", "venv", home / "env"], check=True)
        subprocess.run(["chown", "-R", f"{USER_A}:{USER_A}", home], check=True)

    def no_mirror(self):
        """Variables that leave apt without sources."""
        settings = self.home / "apt.conf"
        nothing = self.home / "nothing"
        settings.write_text(f'Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "{nothing}";')
        return {"APT_CONFIG": settings}

    def no_conda_forge(self):
        return {"CONDA_CHANNEL_ALIAS": (self.home / "nothing").as_uri()}

    def call(self, *command, env=None, cwd=None):
        """Standard error is part of the result's `stdout`."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(NETWORK_SETTINGS) or name.lower().endswith("_proxy")
        }
        variables |= {
            "HOME": self.home,
            "PATH": f"{self.home}/env/bin:/usr/bin:/bin",
            **(env or {}),
        }
        hidden = " ".join(path for pattern in HIDDEN for path in glob.glob(pattern))
        enter = ["unshare", "--mount", "sh", "-c", ENTER, "sh", self.home / "overlay", hidden]
        user = ["setpriv", f"--reuid={USER_A}", f"--regid={USER_A}", "--clear-groups"]
        return subprocess.run(
            [*enter, *user, *command],
            env={name: str(value) for name, value in variables.items()},
            cwd=cwd or self.home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def check(self, *command, **options):
        result = self.call(*command, **options)
        assert result.returncode == 0, result.stdout[-4000:]
        return result.stdout
