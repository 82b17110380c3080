"""Saves over what an earlier run of it saved, and loads each file back."""

import sys

import keras
import numpy as np
import tensorflow as tf
import tf_keras

value = float(sys.argv[1])
ones = np.ones((2, 1), "float32")


def network(package, bias):
    start = package.initializers.Constant(bias)
    layer = package.layers.Dense(1, kernel_initializer="zeros", bias_initializer=start)
    model = package.Sequential([package.Input((1,)), layer])
    model.compile(package.optimizers.SGD(0.0), "mse")
    return model


def check(model):
    assert model(ones)[0, 0] == value


for package, whole, weights in (
    (keras, ["model.keras", "model.h5"], ["model.weights.h5"]),
    (tf_keras, ["saved_model"], ["two/weights", "two/slash/"]),
):
    model = network(package, value)
    callbacks = [
        package.callbacks.ModelCheckpoint(package.__name__ + "/{epoch}.keras"),
        package.callbacks.BackupAndRestore(package.__name__ + "/backup"),
        package.callbacks.CSVLogger("history.csv", append=True),
    ]
    model.fit(ones, ones, epochs=int(2 * value), callbacks=callbacks, verbose=0)
    for name in whole:
        model.save(name)
        check(package.models.load_model(name, compile=False))
    for name in weights:
        model.save_weights(name)
        other = network(package, 0)
        other.load_weights(name)
        check(other)

variable = tf.Variable(0.0)
checkpoint = tf.train.Checkpoint(variable=variable)
manager = tf.train.CheckpointManager(checkpoint, "managed", max_to_keep=1)
manager.restore_or_initialize()
assert variable == value - 1
variable.assign(value)
manager.save(), manager.save()
variable.assign(0)
checkpoint.restore(tf.train.latest_checkpoint("managed"))
assert variable == value and len(tf.io.gfile.glob("managed/*.index")) == 1

with tf.summary.create_file_writer("board").as_default():
    tf.summary.write("loss", value, step=0)
with tf.io.gfile.GFile("notes.txt", "a") as notes:
    notes.write("x")
assert tf.io.gfile.GFile("notes.txt").read() == "x" * int(value)
