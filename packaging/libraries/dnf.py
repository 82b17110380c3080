"""Packages from the machine's own dnf repositories, if rpm accepts their signatures."""

from __future__ import annotations

import platform

from libraries.work import Unavailable, Work, run

# There are no static builds of these, so the shared libraries come too.
PACKAGES = {
    "fmt": ["fmt-devel"],
    "json": ["json-devel"],
    "toml": ["tomlplusplus-devel"],
    "re2": ["re2-devel", "re2"],
    "zlib": ["zlib-devel", "zlib"],
}


class Source:
    def __init__(self, work: Work) -> None:
        run("dnf", "--version")
        self.work = work
        state = work.new_directory()
        self.dnf = ["dnf", "--quiet", "--assumeyes", f"--setopt=cachedir={state}"]
        self.dnf += [f"--setopt=logdir={state}", "--setopt=*.skip_if_unavailable=true"]

    def fetch(self, name: str) -> None:
        root = self.work.new_directory()

        def unpack(packages: list[str]) -> None:
            archives = self.work.new_directory()
            only_ours = [f"--arch={platform.machine()}", "--arch=noarch"]
            run(*self.dnf, "download", *only_ours, f"--destdir={archives}", *packages)
            for archive in archives.glob("*.rpm"):
                # `dnf download` checks none, and rpmkeys also passes a package that has none.
                if "signatures OK" not in run("rpmkeys", "--checksig", archive):
                    raise Unavailable(f"{archive.name} is not signed")
                run(self.work.cmake, "-E", "tar", "xf", archive, cwd=root)

        unpack(PACKAGES[name])
        header = root / "usr/include/re2/re2.h"
        if header.exists() and b'"absl/' in header.read_bytes():
            unpack(["abseil-cpp-devel", "abseil-cpp"])
        self.work.keep(name, root / "usr", root.glob("usr/share/licenses/*/*"))
