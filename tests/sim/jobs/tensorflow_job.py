"""Train for two steps, fill the GPU, run out of memory and recover. Prints what happened."""

import json

import keras
import numpy as np
import tensorflow as tf

BLOCK = 256 << 20


def train():
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(4, 3),
            keras.layers.Flatten(),
            keras.layers.Dense(10),
        ]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(np.ones((32, 8, 8, 1), "float32"), np.zeros(32, "int32"), batch_size=16, verbose=0)


def fill():
    blocks = []
    try:
        while True:
            blocks.append(tf.fill([BLOCK // 4], 1.0))
    except tf.errors.ResourceExhaustedError:
        return len(blocks) * BLOCK


gpus = tf.config.list_physical_devices("GPU")
assert gpus, "on the CPU, fill() would exhaust the host's memory"
names = [tf.config.experimental.get_device_details(gpu)["device_name"] for gpu in gpus]
with tf.device("GPU:0"):
    copied = tf.identity(np.array([1.0, 2.0, 3.0])).numpy().tolist()
train()
print(json.dumps({"names": names, "copied": copied, "filled": [fill(), fill()]}))
