"""keras_compile.py keras|tf_keras [CASE...]: ordinary Keras code under --compile."""

import importlib
import os
import sys
import tempfile

import numpy as np
import tensorflow as tf
from keras_cases import run_cases

keras = importlib.import_module(sys.argv[1])
X = np.random.default_rng(0).normal(size=(72, 4)).astype("float32")
Y = X.sum(1, keepdims=True)


class Spy(keras.layers.Layer):
    """Reports whether XLA ran the last step."""

    def build(self, shape):
        self.in_xla = self.add_weight(name="in_xla", shape=(), initializer="zeros", trainable=False)

    def call(self, x, training=False):
        if training:
            self.in_xla.assign(float(tf.__internal__.get_enclosing_xla_context() is not None))
        return x


def uses_xla(*more_layers, data=(X, Y), model_class=keras.Model, shape=(4,), **options):
    """Trains a model, which must learn and must not lose a step."""
    spy = Spy()
    x = given = keras.Input(shape)
    for layer in (keras.layers.Dense(1), spy, *more_layers):
        x = layer(x)
    model = model_class(given, x)
    model.compile(keras.optimizers.SGD(0.1), "mse", **options)
    history = model.fit(*data, epochs=6, verbose=0).history
    losses = history.get("error") or history["loss"]
    assert losses[-1] < losses[0] / 20 and int(model.optimizer.iterations.numpy()) == 18, losses
    uses_xla.model = model
    return bool(spy.in_xla.numpy())


def a_plain_model_is_compiled_and_saved_as_it_was():
    assert uses_xla()
    model = uses_xla.model
    assert not model.get_compile_config()["jit_compile"]
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        loaded = keras.models.load_model(f"{folder}/model.keras", {"Spy": Spy})
    np.testing.assert_allclose(loaded.predict(X, verbose=0), model(X), atol=1e-5)
    model.compile(keras.optimizers.Adam(), "mse", jit_compile=False)
    model.fit(X, Y, verbose=0)
    assert not model.layers[-1].in_xla.numpy()


def several_steps_in_one_execution():
    assert uses_xla(steps_per_execution=3)


def the_scripts_choice_wins():
    assert not uses_xla(jit_compile=False) and not uses_xla(run_eagerly=True)


def an_own_train_step_is_compiled():
    class Own(keras.Model):
        def train_step(self, batch):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((self(batch[0], training=True) - batch[1]) ** 2)
            weights = self.trainable_weights
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
            return {"error": loss}

    assert uses_xla(model_class=Own)


def what_xla_cannot_compile_still_runs():
    class CallsNumpy(keras.layers.Layer):
        def call(self, x):
            return x + tf.reshape(tf.numpy_function(np.zeros_like, [x], tf.float32), tf.shape(x))

    assert not uses_xla(CallsNumpy())


def a_model_that_is_built_by_its_first_step():
    class NeedsItsBatchSize(keras.layers.Layer):
        def call(self, x):
            return tf.reshape(x, (24, 1))

    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(24)
    for last in (keras.layers.Activation("linear"), NeedsItsBatchSize()):
        model = keras.Sequential([keras.layers.Dense(1), last])
        model.compile(keras.optimizers.SGD(0.1, momentum=0.1), "mse")
        assert model.fit(data, epochs=6, verbose=0).history["loss"][-1] < 0.1


def batches_of_varying_length_are_left_alone():
    def batches():
        return ((X[None, :length], Y[None, :length]) for length in (30, 40, 50))

    specs = (tf.TensorSpec((1, None, 4)), tf.TensorSpec((1, None, 1)))
    data = tf.data.Dataset.from_generator(batches, output_signature=specs)
    data = data.apply(tf.data.experimental.assert_cardinality(3))
    assert not uses_xla(data=(data,), shape=(None, 4))


def nothing_is_compiled_after_a_release():
    del os.environ["GPUSEAT_HOOK_COMPILE"]
    assert not uses_xla()


run_cases(
    [
        a_plain_model_is_compiled_and_saved_as_it_was,
        several_steps_in_one_execution,
        the_scripts_choice_wins,
        an_own_train_step_is_compiled,
        what_xla_cannot_compile_still_runs,
        a_model_that_is_built_by_its_first_step,
        batches_of_varying_length_are_left_alone,
        nothing_is_compiled_after_a_release,
    ],
    lambda: keras.utils.set_random_seed(0),
)
