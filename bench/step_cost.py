"""What counting costs a PyTorch step in a trial. Run it with a Python that has PyTorch.

Steps with the hook's patches and without them alternate in one process, on one thread.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import nn

PAIRS = 500
PLAN = {
    "steps": 10**9,
    "warm_up": 5,
    "least_seconds": 0,
    "most_seconds": 1e9,
    "seeded": False,
    "harmless": False,
    "rank_variables": [],
}


def patched_places() -> dict[tuple[Any, str], Any]:
    hooks = sys.modules["torch.optim.optimizer"]
    places = [
        (torch.Tensor, "backward"),
        (torch.autograd, "backward"),
        (torch.utils.data.dataloader._BaseDataLoaderIter, "__next__"),
    ]
    tables = ("_global_optimizer_pre_hooks", "_global_optimizer_post_hooks")
    functions = {place: getattr(*place) for place in places}
    return functions | {(hooks, name): getattr(hooks, name).copy() for name in tables}


def compare(name: str, model: Any, states: list[dict[tuple[Any, str], Any]]) -> None:
    optimizer = torch.optim.Adam(model.parameters())
    samples = [(torch.rand(1, 28, 28), 3)] * (64 * 2 * PAIRS)
    batches = iter(torch.utils.data.DataLoader(samples, batch_size=64))
    times: list[list[float]] = [[], []]
    for pair in range(PAIRS):
        for side in (pair % 2, 1 - pair % 2):
            for (owner, attribute), value in states[side].items():
                setattr(owner, attribute, value)
            start = time.thread_time()
            images, labels = next(batches)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            times[side].append(time.thread_time() - start)
    step, cost = median(times[0]), median(after - before for before, after in zip(*times))
    print(f"{name}: {cost * 1e6:.0f} us of a step of {step * 1e3:.1f} ms, or {cost / step:.2%}")


def main() -> None:
    torch.set_num_threads(1)
    sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(GPUSEAT_TRIAL_DIR=scratch, GPUSEAT_TRIAL_PLAN=json.dumps(PLAN))
        states = [patched_places()]
        import_module("gpuseat._hook.torch_trial").set_up_torch(torch)
        states.append(patched_places())
        dense = [nn.Flatten(), nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10)]
        compare("two dense layers", nn.Sequential(*dense), states)
        first = [nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2)]
        second = [nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2)]
        model = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(800, 10))
        compare("two convolutions", model, states)


if __name__ == "__main__":
    main()
