"""Trains a convolutional or a transformer model on made-up data, and prints its speed as JSON.

The PyTorch and Keras variants know nothing of gpuseat. JAX has no switch for mixed precision, so
its variant reads GPUSEAT_MIXED_DTYPE.
"""

from __future__ import annotations

import argparse
import json
import os
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable

MODELS = ("convolutional", "transformer")
MIXED_DTYPE = os.environ.get("GPUSEAT_MIXED_DTYPE")
HEAD_WIDTH = 64


@dataclass
class Shape:
    is_transformer: bool
    batch: int
    side: int  # of an image; a sequence is four times as long
    width: int
    depth: int

    def of_input(self) -> tuple[int, ...]:
        if self.is_transformer:
            return self.batch, 4 * self.side, self.width
        return self.batch, self.side, self.side, 3


def full_shape(model: str) -> Shape:
    if model == "transformer":
        return Shape(True, batch=32, side=64, width=768, depth=4)
    return Shape(False, batch=64, side=64, width=256, depth=8)


@dataclass
class Trainer:
    on_gpu: bool
    run: Callable[[int], float]  # that many steps, to their end; gives the last loss


def torch_trainer(shape: Shape) -> Trainer:
    import torch

    torch.manual_seed(0)
    nn, width = torch.nn, shape.width
    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = torch.randn(shape.of_input()).to(device)
    layers = []
    for level in range(shape.depth):
        if shape.is_transformer:
            heads = width // HEAD_WIDTH
            layers.append(nn.TransformerEncoderLayer(width, heads, 4 * width, 0, batch_first=True))
        else:
            first = level == 0
            layers += [nn.Conv2d(3 if first else width, width, 3, 2 if first else 1, 1), nn.ReLU()]
    if not shape.is_transformer:
        inputs = inputs.permute(0, 3, 1, 2)
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.001)

    def run(steps: int) -> float:
        for _ in range(steps):
            optimizer.zero_grad()
            loss = (model(inputs) - 1).square().mean()
            loss.backward()
            optimizer.step()
        return float(loss.item())

    return Trainer(device == "cuda", run)


def keras_trainer(shape: Shape, **compile_options: bool) -> Trainer:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    layers, width = keras.layers, shape.width
    x = inputs = keras.Input(shape.of_input()[1:])
    for level in range(shape.depth):
        if shape.is_transformer:
            attended = layers.MultiHeadAttention(width // HEAD_WIDTH, HEAD_WIDTH)(x, x)
            x = layers.LayerNormalization()(layers.Add()([x, attended]))
            fed = layers.Dense(width)(layers.Dense(4 * width, "relu")(x))
            x = layers.LayerNormalization()(layers.Add()([x, fed]))
        else:
            x = layers.Conv2D(width, 3, 2 if level == 0 else 1, "same", activation="relu")(x)
    pool = layers.GlobalAveragePooling1D if shape.is_transformer else layers.GlobalAveragePooling2D
    model = keras.Model(inputs, layers.Dense(1)(pool()(x)))
    model.compile(keras.optimizers.SGD(0.001), "mse", **compile_options)
    batch = tf.random.normal(shape.of_input()), tf.ones((shape.batch, 1))
    data = tf.data.Dataset.from_tensors(batch).repeat().prefetch(2)

    def run(steps: int) -> float:
        return float(model.fit(data, steps_per_epoch=steps, verbose=0).history["loss"][-1])

    return Trainer(bool(tf.config.list_physical_devices("GPU")), run)


def jax_trainer(shape: Shape) -> Trainer:
    import jax

    jnp, width = jax.numpy, shape.width
    dtype = jnp.dtype(MIXED_DTYPE or "float32")

    def draw(*size: int) -> Any:
        return jax.random.normal(jax.random.key(0), size) * 0.02

    def convolve(x: Any, level: int, kernel: Any) -> Any:
        strides, layout = (2, 2) if level == 0 else (1, 1), ("NHWC", "HWIO", "NHWC")
        return jax.nn.relu(
            jax.lax.conv_general_dilated(x, kernel, strides, "SAME", dimension_numbers=layout)
        )

    def attend(x: Any, level: int, into: Any, out: Any, up: Any, down: Any) -> Any:
        q, k, v = jnp.split((x @ into).reshape(*x.shape[:2], -1, HEAD_WIDTH), 3, axis=2)
        scores = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / HEAD_WIDTH**0.5)
        x = jax.nn.standardize(x + jnp.einsum("bhqk,bkhd->bqhd", scores, v).reshape(x.shape) @ out)
        return jax.nn.standardize(x + jax.nn.relu(x @ up) @ down)

    def loss_of(weights: Any, x: Any) -> Any:
        layer: Any = attend if shape.is_transformer else convolve
        x = x.astype(dtype)
        for level, own in enumerate(weights):
            x = layer(x, level, *(weight.astype(dtype) for weight in own))
        return jnp.mean((x.astype("float32") - 1) ** 2)

    def step(weights: Any, x: Any) -> Any:
        loss, slopes = jax.value_and_grad(loss_of)(weights, x)
        return loss, jax.tree.map(lambda weight, slope: weight - 0.001 * slope, weights, slopes)

    blocks = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    weights = [
        [draw(*size) for size in blocks]
        if shape.is_transformer
        else [draw(3, 3, 3 if level == 0 else width, width)]
        for level in range(shape.depth)
    ]
    inputs, compiled = 50 * draw(*shape.of_input()), jax.jit(step)

    def run(steps: int) -> float:
        nonlocal weights
        for _ in range(steps):
            loss, weights = compiled(weights, inputs)
        jax.block_until_ready(weights)
        return float(loss)

    return Trainer(jax.default_backend() == "gpu", run)


# Keras 3 uses XLA on a GPU by itself; tf-keras and tf.distribute run plain graphs.
TRAINERS: dict[str, Callable[[Shape], Trainer]] = {
    "torch": torch_trainer,
    "keras": keras_trainer,
    "keras-graph": partial(keras_trainer, jit_compile=False),
    "jax": jax_trainer,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", choices=TRAINERS)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--small", action="store_true", help="of a size for a CPU")
    arguments = parser.parse_args()

    shape = full_shape(arguments.model)
    if arguments.small:
        shape = Shape(shape.is_transformer, batch=8, side=32, width=64, depth=2)
    trainer = TRAINERS[arguments.trainer](shape)
    trainer.run(max(arguments.steps // 10, 1))  # compiles, and picks algorithms
    started = time.perf_counter()
    loss = trainer.run(arguments.steps)
    seconds = time.perf_counter() - started
    print(json.dumps({"on_gpu": trainer.on_gpu, "seconds": seconds, "loss": loss}))


if __name__ == "__main__":
    main()
