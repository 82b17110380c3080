"""Gets each named library from the first source that has it. Fails if one is left."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from libraries import apt, conda_forge, dnf, pypi
from libraries.work import HEADERS, Unavailable, Work


class Source(Protocol):
    def fetch(self, name: str) -> None: ...


def fetch_from(
    title: str, open_source: Callable[[Work], Source], names: list[str], work: Work
) -> None:
    try:
        source = open_source(work)
    except Unavailable as error:
        print(f"-- Nothing from {title}: {error}", flush=True)
        return
    for name in names:
        try:
            source.fetch(name)
            print(f"-- Got {name} from {title}", flush=True)
        except Unavailable as error:
            print(f"-- No {name} from {title}: {error}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="libraries", description=__doc__)
    parser.add_argument("--cmake", default="cmake")
    parser.add_argument("destination", type=Path)
    parser.add_argument("names", nargs="+", choices=HEADERS)
    arguments = parser.parse_args()
    destination = arguments.destination.resolve()
    destination.mkdir(parents=True, exist_ok=True)
    sources: dict[str, Callable[[Work], Source]] = {
        "apt": apt.Source,
        "dnf": dnf.Source,
        "conda-forge": conda_forge.Source,
        "PyPI": pypi.Source,
    }
    with tempfile.TemporaryDirectory(dir=destination) as scratch:
        work = Work(destination, Path(scratch), arguments.cmake)
        for title, open_source in sources.items():
            if missing := list(filter(work.lacks, arguments.names)):
                fetch_from(title, open_source, missing, work)
        return any(map(work.lacks, arguments.names))


if __name__ == "__main__":
    sys.exit(main())
