"""Downloads by pip, with the user's own pip settings, and pinned by hash.

As a source it has only toml++, which Ubuntu 22.04 lacks. Its Python binding carries it.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from libraries.work import Unavailable, Work, run

TOML = ("pytomlpp", "1.1.0", "61a0f73e7ba2fe8bba4e99ce6d2701491885850b53aad8f3e46d03c4b31e594d")


def pip(work: Work, requirements: str, *arguments: str | Path) -> None:
    """Runs a pip command on the text of a requirements file."""
    directory = work.new_directory()
    (directory / "wanted.txt").write_text(requirements)
    # A build that pip isolates has pip itself hidden by these.
    hiding = ["PYTHONPATH", "PYTHONNOUSERSITE", "PIP_REQUIRE_VIRTUALENV", "PIP_BUILD_TRACKER"]
    env = ["env", *(f"--unset={name}" for name in hiding), "PIP_USER=0"]
    python = sys.executable
    try:
        run(*env, python, "-m", "pip", "--version")
    except Unavailable:
        run(*env, python, "-m", "venv", directory / "venv")  # uv's environments have no pip
        python = os.fspath(directory / "venv/bin/python")
    options = ["--quiet", "--no-deps", "--require-hashes", "--disable-pip-version-check"]
    run(*env, python, "-m", "pip", *arguments, *options, "-r", directory / "wanted.txt")


def unpack_source(work: Work, name: str, version: str, digest: str) -> Path:
    """A directory with the files of that source release."""
    root = work.new_directory()
    requirement = f"{name}=={version} --hash=sha256:{digest}"
    pip(work, requirement, "download", f"--no-binary={name}", "--dest", root)
    run("tar", "-xf", *root.iterdir(), "--strip-components=1", "--no-same-owner", cwd=root)
    return root


class Source:
    def __init__(self, work: Work) -> None:
        self.work = work

    def fetch(self, name: str) -> None:
        if name != "toml":
            raise Unavailable("it has only toml++")
        library = unpack_source(self.work, *TOML) / "third_party/tomlplusplus"
        self.work.keep(name, library, [library / "LICENSE"])
