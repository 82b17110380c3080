"""Ways to train in Keras. Nothing starts the backend before the cases are forked."""

import importlib
import os
import time

import numpy as np
from forked import run_cases

keras = importlib.import_module(os.environ["KERAS"])
# The model learns nothing and predicts 0, so each step's loss is its target's square.
TARGETS = np.repeat(np.arange(1, 7, dtype="float32"), 2).reshape(-1, 1)
INPUTS = np.ones_like(TARGETS)


def network(kind=keras.Model, **options):
    start = keras.Input((1,))
    model = kind(start, keras.layers.Dense(1, kernel_initializer="zeros")(start))
    model.compile(keras.optimizers.SGD(0.0), "mse", **options)
    return model


def fit(saw, **options):
    network(**options).fit(INPUTS, TARGETS, batch_size=2, epochs=999, shuffle=False, verbose=0)


def several_at_once(saw):
    fit(saw, steps_per_execution=2)


def eager_fit(saw):
    fit(saw, run_eagerly=True)


def own_train_step(saw):
    import tensorflow as tf

    class Raw(keras.Model):
        def train_step(self, data):
            return {"g_loss": tf.constant(7.0), "d_loss": tf.reduce_mean(data[1] ** 2)}

    fit(saw, kind=Raw)


def on_batch(saw):
    model = network()
    for start in [0, 2, 4, 6, 8, 10] * 9:
        model.train_on_batch(INPUTS[:2], TARGETS[start : start + 2])


def by_hand(saw):
    import tensorflow as tf

    model = network()
    for target in [1, 2, 3, 4, 5, 6] * 9:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(INPUTS) - target) ** 2)
        weights = model.trainable_weights
        model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))


def slow_data(saw):
    def batches():
        while True:
            time.sleep(0.02)
            yield INPUTS, TARGETS

    network().fit(batches(), steps_per_epoch=999, verbose=0)


run_cases(globals())
