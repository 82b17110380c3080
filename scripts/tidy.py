"""Runs clang-tidy on the given files, reading those that are compiled together only once.

Most of clang-tidy's time goes on library headers. The files are pasted into one and not included,
because the analyser and several other checks look only at the main file.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

UNIT_TESTS = Path(__file__).resolve().parent.parent / "tests" / "unit"
# The analyser starts from every function, follows calls only into small ones, and gives up on a
# function after this many steps.
ANALYSER = ["-analyzer-inlining-mode=all", "-analyzer-config", "mode=shallow,max-nodes=20000"]


@dataclass
class Unit:
    """One run of clang-tidy: on `path`, which has the text of `sources`."""

    path: Path
    sources: list[Path]

    def size(self) -> int:
        return self.path.stat().st_size

    def place(self, line: int) -> str:
        """Where a line of `path` came from."""
        for source in self.sources:
            length = source.read_text().count("\n") + 1
            if line <= length:
                break
            line -= length
        return f"{source}:{line}"


def join_sources(build: Path, output: Path) -> list[Unit]:
    """Writes the joined files into `output`, with a compilation database for them and the rest."""
    commands = json.loads((build / "compile_commands.json").read_text())
    units: dict[str, Unit] = {}
    for entry in list(commands):
        file = Path(entry["file"])
        if file.parent.name == "Unity":
            sources = [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]
        elif file.parent == UNIT_TESTS:
            sources = [file]
        else:
            continue
        [target] = re.findall(r"-o \S*CMakeFiles/([^/]+)\.dir/", entry["command"])
        name = f"{target}{sources[0].suffix}"
        if name not in units:
            units[name] = Unit(output / name, [])
            command = entry["command"].replace(str(file), str(output / name))
            for folder in sorted({source.parent for source in sources}):
                command += f" -iquote {shlex.quote(str(folder))}"
            commands.append({**entry, "file": str(output / name), "command": command})
        units[name].sources += sources
    output.mkdir(exist_ok=True)
    (output / "compile_commands.json").write_text(json.dumps(commands))
    for unit in units.values():
        unit.path.write_text("\n".join(source.read_text() for source in unit.sources))
    return list(units.values())


def passes(unit: Unit, command: list[str]) -> bool:
    """Prints the findings, at their places in the sources."""
    result = subprocess.run([*command, unit.path], capture_output=True, text=True)
    if result.returncode != 0:
        place = re.escape(str(unit.path)) + r":(\d+)"
        findings = re.sub(place, lambda found: unit.place(int(found[1])), result.stdout)
        print(findings or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build directory")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--headers", required=True, help="NVIDIA's include directory")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()

    output = options.build.resolve() / "joined"
    files = {file.resolve() for file in options.files}
    units = [unit for unit in join_sources(options.build, output) if files & set(unit.sources)]
    joined = {source for unit in units for source in unit.sources}
    units += [Unit(file, [file]) for file in files - joined]
    units.sort(key=Unit.size, reverse=True)

    flags = [f"-I{Path('src').resolve()}", f"-isystem{options.headers}"]
    flags += ["-Wno-unknown-warning-option"]
    flags += [word for flag in ANALYSER for word in ("-Xclang", flag)]
    command = ["clang-tidy", f"-p={output}", "--quiet", *(f"--extra-arg={flag}" for flag in flags)]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda unit: passes(unit, command), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
