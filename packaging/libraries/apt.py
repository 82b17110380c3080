"""Packages from the machine's own apt sources, whose signatures apt checks."""

from __future__ import annotations

import re
from pathlib import Path

from libraries.work import Work, run

PACKAGES = {
    "fmt": "libfmt-dev",
    "json": "nlohmann-json3-dev",
    "toml": "libtomlplusplus-dev",
    "re2": "libre2-dev",
    "zlib": "zlib1g-dev",
}
# What RE2 needs on some releases, and the shared libraries of releases that have no static ones.
COMPANIONS = re.compile(r"\b(?:libabsl-dev|libicu-dev|libabsl\d\w*|libre2-\d[\w-]*)")


class Apt:
    """apt with the machine's settings and private lists, as only root can update the machine's."""

    def __init__(self, directory: Path) -> None:
        for part in ("lists/partial", "cache/archives/partial"):
            (directory / part).mkdir(parents=True)
        self.settings = directory / "apt.conf"
        self.settings.write_text(
            f'Dir::State::Lists "{directory}/lists"; Dir::Cache "{directory}/cache";\n'
            'Acquire::Languages "none"; Debug::NoLocking "true";\n'
            # Otherwise apt wants the version that is installed, which the mirror may have dropped.
            'Dir::State::status "/dev/null";\n'
            # These hooks maintain the machine's own caches.
            "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n"
        )
        # One broken source among many fails the update. What matters shows in the download.
        run("sh", "-c", 'apt-get -c "$0" -qq update || true', self.settings)

    def get(self, *arguments: str, into: Path) -> None:
        run("apt-get", "-c", self.settings, "-qq", *arguments, cwd=into)


def _unpack(apt: Apt, package: str, root: Path) -> None:
    if (root / package).exists():
        return
    (root / package).mkdir()
    apt.get("download", package, into=root / package)
    [archive] = (root / package).iterdir()
    run("dpkg-deb", "--extract", archive, root)
    for companion in COMPANIONS.findall(run("dpkg-deb", "--field", archive, "Depends")):
        _unpack(apt, companion, root)


class Source:
    def __init__(self, work: Work) -> None:
        run("apt-get", "--version")
        self.work = work
        self.apt = Apt(work.new_directory())

    def fetch(self, name: str) -> None:
        root = self.work.new_directory()
        _unpack(self.apt, PACKAGES[name], root)
        self.work.keep(name, root / "usr", root.glob("usr/share/doc/*/copyright"))
