"""scikit-build-core, except that a build that lacks something says only what to install."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403

# How the five lines of cmake/Dependencies.cmake start.
_ADVICE = "gpuseat needs libraries"
_NO_COMPILER = """gpuseat needs a C++20 compiler, and found none. Install one with one of:
  sudo apt install g++
  sudo dnf install gcc-c++
  conda install -c conda-forge cxx-compiler
Or install a release's wheel (gpuseat-*.whl), which needs none."""


def _shortened(output: str) -> str:
    if _ADVICE in output:
        return "\n".join(output[output.index(_ADVICE) :].splitlines()[:5])
    if "CMAKE_CXX_COMPILER not set" in output or "No CMAKE_CXX_COMPILER could be" in output:
        return _NO_COMPILER
    return output


def _with_output_held(hook: Callable[..., str]) -> Callable[..., str]:
    def call(*arguments: Any, **options: Any) -> str:
        streams = {number: os.dup(number) for number in (1, 2)}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            for number in streams:
                os.dup2(log.fileno(), number)
            try:
                return hook(*arguments, **options)
            finally:
                sys.stdout.flush()
                for number, original in streams.items():
                    os.dup2(original, number)
                log.seek(0)
                print(_shortened(log.read()))

    return call


# pip hides the output anyway, unless the build fails. With VERBOSE=1 all of it comes as it is made.
if not os.environ.get("VERBOSE"):
    build_wheel = _with_output_held(build.build_wheel)
    build_editable = _with_output_held(build.build_editable)
