"""Usage: check_includes.py SRC

Checks that each folder of SRC includes only itself and what its CMake target depends on.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = {".c", ".cpp", ".h", ".hpp"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def calls(build_file: Path, function: str) -> list[list[str]]:
    """The arguments of each call of a CMake function."""
    text = re.sub(r"#.*", "", build_file.read_text())
    return [found.split() for found in re.findall(rf"\b{function}\(([^)]*)\)", text)]


def direct_dependencies(source: Path, folders: set[str]) -> dict[str, set[str]]:
    declared = {name: rest for name, *rest in calls(source / "CMakeLists.txt", "gpuseat_folder")}
    dependencies = {}
    for folder in folders:
        own_file = source / folder / "CMakeLists.txt"
        targets = []
        if folder in declared:
            targets = [*declared[folder], "gpuseat_abi"]  # gpuseat_folder adds that one
        elif own_file.exists():
            targets = [word for call in calls(own_file, "target_link_libraries") for word in call]
        dependencies[folder] = {name for name in folders if f"gpuseat_{name}" in targets}
    return dependencies


def reachable(folder: str, dependencies: dict[str, set[str]]) -> set[str]:
    found, pending = set(), {folder}
    while pending:
        found |= pending
        pending = {name for each in pending for name in dependencies[each]} - found
    return found


def included_folder(source: Path, file: Path, name: str) -> str:
    beside = file.parent / name
    path = beside if beside.exists() else source / name
    return os.path.relpath(path, source).split("/")[0]


def faults(source: Path) -> Iterator[str]:
    folders = {path.name for path in source.iterdir() if path.is_dir()}
    dependencies = direct_dependencies(source, folders)
    for file in sorted(source.glob("*/**/*")):
        if file.suffix not in SUFFIXES:
            continue
        folder = file.relative_to(source).parts[0]
        allowed = reachable(folder, dependencies)
        if file.parent == source / "cli" / "programs":
            allowed = folders - {"shim"}  # each main() links the folders that it needs
        for number, line in enumerate(file.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and included_folder(source, file, include[1]) in folders - allowed:
                yield (
                    f"{file}:{number}: {folder}/ may not include {include[1]};"
                    f" the build files allow it {', '.join(sorted(allowed))}"
                )


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
