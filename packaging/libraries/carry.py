"""Usage: python -m libraries.carry DIRECTORY

Fills a source release's third_party/: the header libraries from conda-forge, and the sources of
RE2 and zlib from the source packages of this machine's distribution.
"""

from __future__ import annotations

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

from libraries import conda_forge
from libraries.apt import Apt
from libraries.work import Unavailable, Work, run

SOURCES = {"re2": ["re2/*.cc", "re2/*.h", "util/*.cc", "util/*.h"], "zlib": ["*.c", "*.h"]}
LICENCES = {"re2": "LICENSE", "zlib": "debian/copyright"}


def apt_for_sources(work: Work) -> Apt:
    """Few machines list their mirror for source packages too."""
    lists = work.new_directory()
    for file in [
        *Path("/etc/apt").glob("sources.list"),
        *Path("/etc/apt").glob("sources.list.d/*"),
    ]:
        text = re.sub(r"(?m)^(Types:).*|^deb(?=\s)", r"\1 deb-src", file.read_text())
        (lists / file.name).write_text(text)
    settings = f'Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "{lists}";'
    return Apt(work.new_directory(), settings)


def carry_source(name: str, apt: Apt, work: Work) -> None:
    directory = work.new_directory()
    # Mirrors do not always have the source of a security update.
    listed = run("apt-cache", "-c", apt.settings, "showsrc", "--only-source", name)
    for version in ["", *(f"={found}" for found in re.findall(r"(?m)^Version: (.*)", listed))]:
        with contextlib.suppress(Unavailable):
            apt.get("source", name + version, into=directory)
            break
    else:
        raise Unavailable(f"apt cannot get the source of {name}")
    [tree] = filter(Path.is_dir, directory.iterdir())
    for pattern in SOURCES[name]:
        for file in tree.glob(pattern):
            target = work.destination / name / file.relative_to(tree)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
    shutil.copy(tree / LICENCES[name], work.destination / "licences" / f"{name}.txt")


def main(destination: Path) -> None:
    destination.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=destination) as scratch:
        work = Work(destination, Path(scratch), "cmake")
        headers = conda_forge.Source(work)
        for name in ("fmt", "json", "toml"):
            headers.fetch(name)
        shutil.rmtree(destination / "lib")
        apt = apt_for_sources(work)
        for name in SOURCES:
            carry_source(name, apt, work)
    if '"absl/' in (destination / "re2/re2/re2.h").read_text():
        raise Unavailable("this distribution's RE2 needs Abseil; use Debian 12 or Ubuntu 22.04")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).resolve())
    except Unavailable as error:
        sys.exit(f"cannot gather the libraries for the source release: {error}")
