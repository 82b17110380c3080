"""What the sources share: running a tool, and laying files out as include/, lib/ and licences/."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

HEADERS = {
    "fmt": "fmt/format.h",
    "json": "nlohmann/json.hpp",
    "toml": "toml++/toml.h",
    "re2": "re2/re2.h",
    "zlib": "zlib.h",
}


class Unavailable(Exception):
    """A source cannot give something. The next one may."""


def run(*command: str | Path, cwd: Path | None = None) -> str:
    try:
        result = subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise Unavailable(f"{command[0]}: {error.strerror}") from None
    if result.returncode != 0:
        lines = (result.stdout + result.stderr).strip().splitlines()
        raise Unavailable(" ".join(line.strip() for line in lines[-3:]) or f"{command[0]} failed")
    return result.stdout


def move_into(directory: Path, paths: Iterable[Path]) -> None:
    for path in list(paths):
        target = directory / path.name
        if path.is_dir() and target.is_dir():
            move_into(target, path.iterdir())
        else:
            path.replace(target)


@dataclass
class Work:
    """Where downloads go. `scratch` is removed afterwards, and is on the same file system."""

    destination: Path
    scratch: Path
    cmake: str

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def lacks(self, name: str) -> bool:
        return not (self.destination / "include" / HEADERS[name]).exists()

    def keep(self, name: str, prefix: Path, licences: Iterable[Path]) -> None:
        """Takes a library from the prefix that it was unpacked into. The headers come last."""
        for part in ("include", "lib", "licences"):
            (self.destination / part).mkdir(exist_ok=True)
        with (self.destination / "licences" / f"{name}.txt").open("wb") as text:
            for licence in sorted(filter(Path.is_file, licences)):
                with licence.open("rb") as part_of_text:
                    shutil.copyfileobj(part_of_text, text)
        for pattern in ("lib/lib*.*", "lib64/lib*.*", "lib/*-linux-*/lib*.*"):
            move_into(self.destination / "lib", prefix.glob(pattern))
        move_into(self.destination / "include", prefix.glob("include/*"))
