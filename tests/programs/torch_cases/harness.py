"""Runs each `case_` function of a script in a forked process, as importing PyTorch is slow."""

import json
import os
import sys
import tempfile
import traceback

import torch
import torch._dynamo  # every optimiser imports it
from torch import nn

NARROW = getattr(torch, os.environ.get("GPUSEAT_MIXED_DTYPE", "float32"))


class Net(nn.Module):
    """Notes what its hidden layer gave, where no option looks. `then` may change that."""

    inside = []

    def __init__(self, then=None):
        super().__init__()
        self.first, self.last, self.then = nn.Linear(4, 16), nn.Linear(16, 1), then

    def forward(self, x):
        hidden = self.first(x).tanh()
        Net.inside.append(hidden.dtype)
        return self.last(self.then(self, hidden) if self.then else hidden)


def batch(device="cpu"):
    return torch.linspace(-1, 1, 32).reshape(8, 4).cos().to(device)


def without(variable, function):
    value = os.environ.pop(variable)
    try:
        return function()
    finally:
        os.environ[variable] = value


def in_float32(function):
    return without("GPUSEAT_MIXED_DTYPE", function)


def assert_near(seen, expected, tolerance=0.03):
    assert seen.dtype == expected.dtype, seen.dtype
    assert (seen - expected).norm() <= tolerance * expected.norm(), (seen, expected)


def said():
    """The notices of this case so far."""
    sys.stderr.flush()
    text = os.pread(2, 1 << 20, 0).decode()
    return "\n".join(line for line in text.splitlines() if line.startswith("gpuseat: "))


def run_cases(names):
    """Prints each case's error, or null."""
    errors = {}
    for name, case in names.items():
        if not name.startswith("case_") or (sys.argv[1:] and name not in sys.argv[1:]):
            continue
        with tempfile.TemporaryFile() as log:
            if os.fork() == 0:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                torch.manual_seed(0)
                try:
                    case()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            status = os.wait()[1]
            log.seek(0)
            errors[name] = f"{status}: {log.read().decode()[-3000:]}" if status else None
    print(json.dumps(errors))
