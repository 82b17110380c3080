"""Train for two steps, fill the GPU, run out of memory and recover. Prints what happened."""

import json

import jax
import jax.numpy as jnp
import numpy as np

BLOCK = 256 << 20


@jax.jit
def step(weights, inputs):
    def loss(weights):
        features = jax.lax.conv(inputs, weights[0], (1, 1), "VALID").reshape(16, -1)
        return jnp.mean((features @ weights[1] - np.arange(10)) ** 2)

    return jax.tree.map(lambda weight, slope: weight - slope, weights, jax.grad(loss)(weights))


def train():
    weights = [jax.random.normal(jax.random.key(0), shape) for shape in [(4, 1, 3, 3), (144, 10)]]
    for _ in range(2):
        weights = jax.block_until_ready(step(weights, jnp.ones((16, 1, 8, 8))))


def fill():
    blocks = []
    try:
        while True:
            blocks.append(jnp.ones(BLOCK // 4).block_until_ready())
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return len(blocks) * BLOCK


assert jax.default_backend() == "gpu", "on the CPU, fill() would exhaust the host's memory"
names = [device.device_kind for device in jax.devices()]
copied = np.asarray(jax.device_put(np.array([1, 2, 3]))).tolist()
train()
print(json.dumps({"names": names, "copied": copied, "filled": [fill(), fill()]}))
