"""Builds the first release, commit 4002a35, from git's history."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from lab import DEV_CACHE, REPOSITORY

COMMIT = "4002a35"
# Added to its CMakeLists.txt, to compile each folder as one. The files left out have names that
# clash with their neighbours'.
JOIN_FOLDERS = """
set(targets gpuseat_core gpuseat_diagnose)
set_target_properties(${targets} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
file(GLOB_RECURSE files src/*.cpp)
list(FILTER files EXCLUDE REGEX "/(cli/batch|manual/fish|manual/zsh|cupy|jax|tensorflow).cpp$")
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/src/([a-z]+)/.*" "\\\\1" folder ${file})
  set_source_files_properties(${file} TARGET_DIRECTORY ${targets} PROPERTIES UNITY_GROUP ${folder})
endforeach()
"""


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:].decode(errors="replace")
    return result.stdout


def build(work):
    """Returns a directory with bin/ and lib/."""
    call("tar", "-x", "-C", work, input=call("git", "-C", REPOSITORY, "archive", COMMIT))
    with (work / "CMakeLists.txt").open("a") as build_file:
        build_file.write(JOIN_FOLDERS)
    # Unoptimised, and with precompiled headers, which ccache would not keep.
    options = [
        "-DCMAKE_BUILD_TYPE=None",
        "-DGPUSEAT_PRECOMPILE=ON",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=",
    ]
    call("cmake", "-S", work, "-B", work / "build", *options)
    jobs = str(len(os.sched_getaffinity(0)))
    call("cmake", "--build", work / "build", "--target", "gpuseat", "--parallel", jobs)
    for part in ("bin", "lib"):
        shutil.copytree(work / "build" / part, work / "prefix" / part)
    return work / "prefix"


def cached_build():
    found = subprocess.run(["git", "-C", REPOSITORY, "cat-file", "-e", f"{COMMIT}^{{commit}}"])
    assert found.returncode == 0, f"commit {COMMIT} is missing; run git fetch --unshallow"
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    prefix = DEV_CACHE / f"release-{COMMIT}-{recipe}"
    DEV_CACHE.mkdir(parents=True, exist_ok=True)
    with (DEV_CACHE / f"release-{COMMIT}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            with tempfile.TemporaryDirectory(dir=DEV_CACHE) as work:
                build(Path(work)).rename(prefix)
    return prefix
