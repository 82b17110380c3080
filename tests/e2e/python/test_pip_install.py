"""The README's first line, in a new virtual environment."""

import os
import shutil
import subprocess
import sys

import pytest
from lab import PROGRAMS, REPOSITORY

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

# With the place, generator and compilers of the scripts' builds, ccache can reuse their objects.
BUILD_DIRECTORY = REPOSITORY / "build-pip"
LIKE_THE_SCRIPTS = {
    "SKBUILD_BUILD_DIR": str(BUILD_DIRECTORY),
    "CMAKE_GENERATOR": "Unix Makefiles",
    "CC": "cc",
    "CXX": "c++",
    "CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0))),
}
CAPPED_JOB = """
from checks import *
driver = start_cuda(with_context=True)
print(can_allocate(driver, GIB), can_allocate(driver, GIB))
"""
LOG = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"


def test_pip_installs_the_checkout(tmp_path, single):
    environment = tmp_path / "env"
    python, program = environment / "bin" / "python", environment / "bin" / "gpuseat"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    try:
        install = [python, "-m", "pip", "install", "."]
        subprocess.run(install, cwd=REPOSITORY, env=LIKE_THE_SCRIPTS | os.environ, check=True)
    finally:
        shutil.rmtree(BUILD_DIRECTORY, ignore_errors=True)

    # No other gpuseat is in reach.
    env = {"PATH": "/nowhere", "PYTHONPATH": PROGRAMS}
    job = single.call(program, "run", "--memory", "2G", python, "-c", CAPPED_JOB, env=env)
    assert job.stdout == "True False\n", job.stderr
    claim = "import gpuseat; print(gpuseat.claim(memory='2G').cap, gpuseat.__file__)"
    job = single.call(python, "-c", claim, env=env)
    assert job.stdout.startswith(f"framework {environment}/"), job.stderr
    explained = single.call(program, "explain", "--json", input=LOG, env=env)
    assert explained.returncode == 1 and '"cause":' in explained.stdout, explained.stderr
