"""fill.py torch|tensorflow|jax: an ordinary script that runs its GPU out of memory and recovers.

It prints one JSON line while it still holds all that it got, then waits for its input to end.
"""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from typing import Callable

BLOCK_MIB = 32
FLOATS = BLOCK_MIB << 18


@dataclass
class Framework:
    gpus: int
    allocate: Callable[[], object]
    is_out_of_memory: Callable[[Exception], bool]

    def fill(self) -> list[object]:
        """Takes blocks until memory runs out."""
        blocks = []
        try:
            while True:
                blocks.append(self.allocate())
        except Exception as error:
            if not self.is_out_of_memory(error):
                raise
        return blocks


def load_torch() -> Framework:
    import torch

    return Framework(
        torch.cuda.device_count(),
        lambda: torch.zeros(FLOATS, device="cuda"),
        lambda error: isinstance(error, torch.cuda.OutOfMemoryError),
    )


def load_tensorflow() -> Framework:
    import tensorflow as tf

    def allocate() -> object:
        with tf.device("GPU:0"):
            return tf.fill([FLOATS], 1.0)

    return Framework(
        len(tf.config.list_physical_devices("GPU")),
        allocate,
        lambda error: isinstance(error, tf.errors.ResourceExhaustedError),
    )


def load_jax() -> Framework:
    import jax

    return Framework(
        sum(device.platform == "gpu" for device in jax.devices()),
        lambda: jax.numpy.ones(FLOATS).block_until_ready(),
        lambda error: "RESOURCE_EXHAUSTED" in str(error),
    )


LOADERS = {"torch": load_torch, "tensorflow": load_tensorflow, "jax": load_jax}


def load(name: str) -> Framework:
    framework = LOADERS[name]()
    if framework.gpus == 0:
        sys.exit(f"{name} sees no GPU")
    return framework


def main(name: str) -> None:
    framework = load(name)
    blocks = framework.fill()
    print(json.dumps({"gpus": framework.gpus, "mib": len(blocks) * BLOCK_MIB}), flush=True)
    sys.stdin.read()
    half = len(blocks) // 2
    blocks.clear()
    blocks = [framework.allocate() for _ in range(half)]


if __name__ == "__main__":
    main(sys.argv[1])
