"""Jobs that call the simulated driver from Python."""

import json
import sys
import textwrap

import pytest
from lab import REPOSITORY


def script(body):
    head = f"import json, os, sys; sys.path.insert(0, {str(REPOSITORY / 'checks')!r})\n"
    return [sys.executable, "-c", head + "from cuda_client import *\n" + textwrap.dedent(body)]


class Console:
    """A job that evaluates one Python expression for each line."""

    def __init__(self, lab, *flags, **options):
        loop = "for line in sys.stdin: print(json.dumps(eval(line), default=id), flush=True)"
        self.job = lab.spawn("gpuseat", "run", *flags, *script(loop), **options)

    def __call__(self, expression):
        print(expression, file=self.job.stdin, flush=True)
        return json.loads(self.job.line() or pytest.fail(self.job.stderr.read()))
