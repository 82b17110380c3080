"""batch_job.py torch|keras|jax SIZE: trains a small network for three steps, as any script might.

Its input is small and is made on the GPU, and each sample takes tens of MiB there.
"""

from __future__ import annotations

import os
import sys

TOKENS, FEATURES, WIDTH, STEPS = 1024, 8, 1024, 3


def train_torch(size: int) -> None:
    import torch
    from torch import nn

    layers = [nn.Linear(FEATURES, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH // 2), nn.GELU()]
    model = nn.Sequential(*layers, nn.Linear(WIDTH // 2, 1)).cuda()
    for _ in range(STEPS):
        model.zero_grad()
        model(torch.ones(size, TOKENS, FEATURES, device="cuda")).square().mean().backward()
        for weight in model.parameters():
            weight.data -= weight.grad
    torch.cuda.synchronize()


def train_keras(size: int) -> None:
    import keras
    import tensorflow as tf

    assert tf.config.list_physical_devices("GPU"), "TensorFlow sees no GPU"
    layers = [keras.layers.Dense(width, "relu") for width in (WIDTH, WIDTH // 2, 1)]
    model = keras.Sequential([keras.Input((TOKENS, FEATURES)), *layers])
    model.compile("adam", "mse", jit_compile=False)
    for _ in range(STEPS):
        model.train_on_batch(tf.ones((size, TOKENS, FEATURES)), tf.ones((size, TOKENS, 1)))


def train_jax(size: int) -> None:
    # Tuning the matrix products would take most of every trial.
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
    import jax

    assert jax.default_backend() == "gpu", "JAX sees no GPU"
    jnp = jax.numpy

    def loss(weights: list[jax.Array], values: jax.Array) -> jax.Array:
        for weight in weights:
            values = jnp.tanh(values @ weight)
        return jnp.mean(values**2)

    def step(weights: list[jax.Array]) -> list[jax.Array]:
        slopes = jax.grad(loss)(weights, jnp.ones((size, TOKENS, FEATURES)) * weights[0][0, 0])
        return [weight - slope for weight, slope in zip(weights, slopes)]

    weights = [jnp.ones(shape) for shape in [(FEATURES, WIDTH), (WIDTH, WIDTH), (WIDTH, 8)]]
    compiled = jax.jit(step)
    for _ in range(STEPS):
        weights = jax.block_until_ready(compiled(weights))


TRAINERS = {"torch": train_torch, "keras": train_keras, "jax": train_jax}

if __name__ == "__main__":
    TRAINERS[sys.argv[1]](int(sys.argv[2]))
