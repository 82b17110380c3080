"""Runs Python text in a fresh process on a Lab, with the checkout's gpuseat package."""

import sys
import textwrap

from lab import REPOSITORY, framework_python

PACKAGE_PATH = f"{REPOSITORY / 'python'}:{REPOSITORY / 'tests' / 'programs'}"
PRELUDE = "import os, sys, gpuseat; from checks import *\n"


def start_script(lab, code, framework=None, under=(), env=None):
    """`under` is a command to put in front, like `gpuseat run`."""
    python = framework_python(framework) if framework else sys.executable
    program = PRELUDE + textwrap.dedent(code)
    variables = {"PYTHONPATH": PACKAGE_PATH, **(env or {})}
    return lab.spawn(*under, python, "-u", "-c", program, env=variables)


def run_script(lab, code, framework=None, **options):
    """The script's own assertions are the test's. Returns its standard output."""
    job = start_script(lab, code, framework, **options)
    output, errors = job.communicate(timeout=240)
    assert job.returncode == 0, errors[-4000:]
    return output
