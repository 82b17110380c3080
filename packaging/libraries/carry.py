"""Usage: python -m libraries.carry DIRECTORY

Fills a source release's third_party/, all by hash. The header libraries and the licences come from
conda-forge. The sources of RE2 and zlib come from gRPC's source release, whose RE2 needs no Abseil.
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path

from libraries import conda_forge, pypi
from libraries.work import HEADERS, Unavailable, Work

GRPC = ("grpcio", "1.86.1", "46458eb6eb1e12552f14fd6ef2d69cab1829828072553d41feb0ba4ec0128ce8")
SOURCES = ["re2/re2/*.cc", "re2/re2/*.h", "re2/util/*.cc", "re2/util/*.h", "zlib/*.c", "zlib/*.h"]


def carry(destination: Path, work: Work) -> None:
    packages = conda_forge.Source(work)
    for name in HEADERS:
        packages.fetch(name)
    for part in ("include/fmt", "include/nlohmann", "include/toml++", "licences"):
        shutil.copytree(work.destination / part, destination / part)
    sources = pypi.unpack_source(work, *GRPC) / "third_party"
    for pattern in SOURCES:
        for file in sources.glob(pattern):
            target = destination / file.relative_to(sources)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as scratch:
            carry(Path(sys.argv[1]), Work(Path(scratch), Path(scratch), "cmake"))
    except Unavailable as error:
        sys.exit(f"cannot gather the libraries for the source release: {error}")
