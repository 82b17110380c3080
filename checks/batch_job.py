"""batch_job.py TRAINER SIZE: trains a small network for three steps, as any script might.

Its input is made on the GPU. Each sample takes tens of MiB there, or tens of KiB in `five-layers`.
"""

from __future__ import annotations

import os
import sys
from typing import Any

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


def train_classifier(model: Any, shape: tuple[int, ...]) -> None:
    import torch

    optimizer = torch.optim.Adam(model.cuda().parameters())
    for _ in range(STEPS):
        optimizer.zero_grad()
        labels = torch.zeros(shape[0], dtype=torch.long, device="cuda")
        torch.nn.functional.cross_entropy(
            model(torch.ones(shape, device="cuda")), labels
        ).backward()
        optimizer.step()
    torch.cuda.synchronize()


def train_five_layers(size: int) -> None:
    from torch import nn

    hidden = [layer for _ in range(4) for layer in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
    train_classifier(nn.Sequential(*hidden, nn.Linear(WIDTH, 10)), (size, WIDTH))


def train_resnet(size: int) -> None:
    """The shape of ResNet-18."""
    from torch import nn

    def convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> Any:
        layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs))

    def block(inputs: int, outputs: int) -> Any:
        stride = outputs // inputs
        first, second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs, 3)
        body = nn.Sequential(first, nn.ReLU(True), second)
        shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)
        both = nn.ModuleList([body, shortcut])
        both.forward = lambda values: body(values).add_(shortcut(values)).relu_()
        return both

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [convolution(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    model = nn.Sequential(*stem, *map(block, widths, widths[1:]), *head)
    train_classifier(model, (size, 3, 224, 224))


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


TRAINERS = {
    "torch": train_torch,
    "resnet": train_resnet,
    "five-layers": train_five_layers,
    "keras": train_keras,
    "jax": train_jax,
}

if __name__ == "__main__":
    TRAINERS[sys.argv[1]](int(sys.argv[2]))
