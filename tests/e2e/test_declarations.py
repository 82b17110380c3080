"""gpuseat declares the driver's interfaces itself; NVIDIA's headers are the judge."""

import subprocess
import sysconfig
from pathlib import Path

import pytest
from lab import REPOSITORY


@pytest.mark.parametrize(("header", "check"), [("nvml.h", "nvml_declarations.cpp")])
def test_declarations_match_nvidias_header(header, check):
    found = next(Path(sysconfig.get_path("purelib"), "nvidia").rglob(header))
    command = ["c++", "-std=c++20", "-fsyntax-only", "-isystem", found.parent]
    command += ["-I", REPOSITORY / "src", REPOSITORY / "tests" / "programs" / check]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
