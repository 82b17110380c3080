"""workloads.py train FRAMEWORK MODEL | solve FRAMEWORK | cupy: ordinary work at the cap.

Each prints one JSON line while it holds its memory, then waits for its input to end.
"""

from __future__ import annotations

import gc
import json
import math
import sys
from typing import Any, Callable

import fill
import train

SIDE = 256


def train_at_cap(name: str, model: str) -> dict[str, Any]:
    """The other frameworks preallocate their slice. PyTorch fills it with its largest batch."""
    framework = fill.load(name)
    shape = train.full_shape(model)
    shape.batch //= 2
    if name == "torch":
        shape.batch *= {"transformer": 8, "convolutional": 16}[model]
    while True:
        try:
            loss = train.TRAINERS[{"tensorflow": "keras"}.get(name, name)](shape).run(10)
            return {"batch": shape.batch, "correct": 0 < loss < math.inf}
        except Exception as error:
            # Near the cap, as on a full card, cuBLAS or cuDNN may be the one that is refused.
            words = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "find an engine")
            refused = framework.is_out_of_memory(error) or any(w in str(error) for w in words)
            if name != "torch" or not refused or shape.batch == 1:
                raise
            print(f"a batch of {shape.batch} does not fit", file=sys.stderr)
        gc.collect()
        sys.modules["torch"].cuda.empty_cache()
        shape.batch = shape.batch * 7 // 8


def multiplies_and_solves(name: str, device: str = "cuda") -> bool:
    """With cuBLAS and cuSOLVER, which take memory of their own when they are first used."""
    import numpy  # type: ignore[import-not-found]

    random = numpy.random.default_rng(0)
    a = (random.normal(size=(SIDE, SIDE)) / SIDE + numpy.eye(SIDE)).astype("float32")
    b = random.normal(size=(SIDE, SIDE)).astype("float32")
    if name == "torch":
        import torch

        x, y = torch.tensor(a, device=device), torch.tensor(b, device=device)
        product, solution = (x @ y).cpu(), torch.linalg.solve_ex(x, y).result.cpu()
    elif name == "jax":
        import jax

        product, solution = jax.numpy.matmul(a, b), jax.numpy.linalg.solve(a, b)
    elif name == "tensorflow":
        import tensorflow as tf

        product, solution = tf.matmul(a, b), tf.linalg.solve(a, b)
    else:
        import cupy  # type: ignore[import-not-found]

        x, y = cupy.asarray(a), cupy.asarray(b)
        product, solution = (x @ y).get(), cupy.linalg.solve(x, y).get()
    # TF32 keeps three digits.
    pairs = [(numpy.asarray(product), a @ b), (a @ numpy.asarray(solution), b)]
    return all(numpy.allclose(got, wanted, atol=0.05) for got, wanted in pairs)


def solve_after_filling(name: str) -> dict[str, Any]:
    """TensorFlow and JAX keep their pools, so the libraries must fit in what the slice has left."""
    framework = fill.load(name)
    blocks = len(framework.fill())
    gc.collect()
    if name == "torch":
        # Its cache has no limit, so it must be emptied on a whole card too.
        sys.modules["torch"].cuda.empty_cache()
    correct = multiplies_and_solves(name)
    if name == "torch":
        blocks = len(framework.fill())  # so that the slice is full when the driver is asked
    return {"mib": blocks * fill.BLOCK_MIB, "correct": correct}


def use_cupy() -> dict[str, Any]:
    import cupy

    correct = multiplies_and_solves("cupy")
    # Filling with ones compiles and runs a kernel. The pool keeps the blocks once they are freed.
    blocks = fill.Framework(
        cupy.cuda.runtime.getDeviceCount(),
        lambda: cupy.ones(fill.FLOATS, "float32"),
        lambda error: isinstance(error, cupy.cuda.memory.OutOfMemoryError),
    ).fill()
    last: Any = blocks[-1]
    correct &= last[-4:].get().tolist() == [1] * 4
    return {"mib": len(blocks) * fill.BLOCK_MIB, "correct": correct}


WORKLOADS: dict[str, Callable[..., dict[str, Any]]] = {
    "train": train_at_cap,
    "solve": solve_after_filling,
    "cupy": use_cupy,
}

if __name__ == "__main__":
    print(json.dumps(WORKLOADS[sys.argv[1]](*sys.argv[2:])), flush=True)
    sys.stdin.read()
