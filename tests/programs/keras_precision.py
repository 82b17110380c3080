"""keras_precision.py keras|tf_keras [CASE...]: ordinary Keras code under --precision."""

# ruff: noqa: B023

import contextlib
import importlib
import os
import sys
import tempfile

import numpy as np
from keras_cases import run_cases

keras = importlib.import_module(sys.argv[1])
layers = keras.layers
IS_KERAS_2 = sys.argv[1] == "tf_keras"
BACKEND = "tensorflow" if IS_KERAS_2 else keras.backend.backend()
framework = importlib.import_module(BACKEND)
tf = framework
HALF = os.environ["GPUSEAT_MIXED_DTYPE"]
ROUNDING = {"bfloat16": 2**-8, "float16": 2**-11}[HALF]
CASES = []


def case(only=BACKEND):
    def register(function):
        if only == BACKEND:
            CASES.append(function)

    return register


@contextlib.contextmanager
def in_float32():
    del os.environ["GPUSEAT_MIXED_DTYPE"]
    try:
        yield
    finally:
        os.environ["GPUSEAT_MIXED_DTYPE"] = HALF


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def tensor(values):
    return tf.constant(values) if IS_KERAS_2 else keras.ops.convert_to_tensor(values)


def array(values):
    return np.asarray(values.detach() if hasattr(values, "detach") else values)


def error_of(compute):
    """Relative to float32, which the result must also have as its type."""
    result = array(compute())
    with in_float32():
        exact = array(compute()).astype("float64")
    assert result.dtype == np.float32, result.dtype
    return np.linalg.norm(result - exact) / np.linalg.norm(exact)


def assert_16_bits(compute, what=""):
    error = error_of(compute)
    assert ROUNDING / 50 < error < ROUNDING * 4, (what, error)


def gradient(function, x):
    if BACKEND == "jax":
        return framework.grad(function)(x)
    if BACKEND == "torch":
        return framework.func.grad(function)(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        result = function(x)
    return tape.gradient(result, x)


def total(values):
    return tf.reduce_sum(values) if BACKEND == "tensorflow" else values.sum()


def kernel_gradient(layer, x, factor):
    if BACKEND == "tensorflow":
        with tf.GradientTape() as tape:
            loss = total(layer(x) ** 2) * factor
        return tape.gradient(loss, layer.trainable_weights)[0]
    kernel, *others = [weight.value for weight in layer.trainable_weights]
    if BACKEND == "torch":
        return framework.autograd.grad(total(layer(x) ** 2) * factor, kernel)[0]
    return gradient(
        lambda k: total(layer.stateless_call([k, *others], [], x)[0] ** 2) * factor, kernel
    )


def network(*hidden, model_class=keras.Model):
    x = given = keras.Input((16,))
    for layer in hidden or (layers.Dense(32, "tanh"), layers.Dense(32, "tanh"), layers.Dense(1)):
        x = layer(x)
    return model_class(given, x)


@case()
def heavy_layers_and_their_gradients_are_16_bit():
    shared = {"activation": "tanh", "bias_initializer": "random_normal"}
    for layer, shape in [
        (layers.Dense(16, **shared), (8, 16)),
        (layers.Dense(128, use_bias=False), (2, 2, 128)),
        (layers.EinsumDense("abc,cde->abde", (None, 2, 8), bias_axes="d", **shared), (2, 3, 16)),
        (layers.Conv1D(16, 2, padding="causal", dilation_rate=2, **shared), (2, 4, 16)),
        (layers.Conv2D(16, 2, strides=2, **shared), (2, 4, 4, 16)),
        (layers.Conv3D(16, 2, **shared), (1, 2, 2, 2, 16)),
        (layers.Conv2DTranspose(16, 2, strides=2, **shared), (2, 2, 2, 16)),
    ]:
        x = tensor(normal(*shape))
        assert_16_bits(lambda: layer(x), layer.name)
        assert_16_bits(lambda: kernel_gradient(layer, x, 1.0), layer.name)


@case("jax")
def channels_first():
    layer = layers.Conv2D(16, 1, data_format="channels_first", bias_initializer="random_normal")
    assert_16_bits(lambda: layer(normal(1, 16, 2, 16)))


@case()
def attention():
    x = tensor(normal(2, 4, 32))
    kinds = [layers.MultiHeadAttention(2, 16), layers.MultiHeadAttention(2, 16, dropout=0.1)]
    for layer in kinds + ([] if IS_KERAS_2 else [layers.GroupQueryAttention(16, 2, 1)]):
        assert_16_bits(lambda: layer(x, x, use_causal_mask=True))
        assert error_of(lambda: layer(x, x, return_attention_scores=True)[1]) < ROUNDING * 4
    assert_16_bits(lambda: gradient(lambda x: total(kinds[0](x, x) ** 2) * 1e-9, x))


@case()
def predictions_years_and_ids():
    halves = network(layers.Dense(16, "sigmoid", kernel_initializer="zeros"))
    assert halves.predict(np.zeros((1000, 16), "float32"), 1000, verbose=0).mean() == 0.5
    years = np.arange(2000, 2025, dtype="float32")[:, None]
    assert len(np.unique(array(layers.Normalization(mean=2012, variance=52)(years)))) == 25
    given = keras.Input((1,))
    model = keras.Model(given, layers.Embedding(4000, 8)(layers.Flatten()(given)))
    rows = array(model(np.arange(3900)[:, None])).reshape(3900, -1)
    assert len(np.unique(rows, axis=0)) == 3900
    model = network(layers.Dense(16))
    assert np.abs(model.predict(normal(8, 16), verbose=0) - exact(model)).max() > ROUNDING / 50


def exact(model):
    with in_float32():
        return array(model(normal(8, 16)))


@case()
def raw_years_stay_apart_through_two_layers():
    x = normal(25, 16)
    x[:, 0] = np.arange(2000, 2025)
    model = network(layers.Dense(16), layers.Dense(16))
    assert error_of(lambda: (y := array(model(x))) - y.mean(0)) < ROUNDING * 8


@case()
def any_magnitude():
    layer = layers.Conv1D(16, 1)
    for size, factor in [(1e7, 1e-9), (1e-7, 1e9), (1, 1e-12), (1, 1e9)]:
        x = tensor(normal(2, 4, 16) * size)
        assert_16_bits(lambda: layer(x), size)
        assert_16_bits(lambda: kernel_gradient(layer, x, factor), factor)
    # The sum over these rows is beyond float16, though no term is.
    many = tensor(np.ones((1, 70_000, 16), "float32"))
    assert np.isfinite(array(kernel_gradient(layer, many, 1.0))).all()


@case()
def odd_batches():
    layer, x = layers.Dense(16), normal(8, 16) * 1e6
    x[0, 0], x[1, 1] = np.nan, np.inf
    assert_16_bits(lambda: layer(x)[2:])
    assert not array(layer(np.zeros((8, 16), "float32"))).any()
    assert tuple(layer(x[:0]).shape) == (0, 16)


@case()
def gradient_penalty():
    model, x = network(), tensor(normal(8, 16))

    def penalty(x):
        return total(gradient(lambda x: total(model(x)), x) ** 2) * 1e-9

    assert 0 < error_of(lambda: gradient(penalty, x)) < ROUNDING * 8


@case()
def jacobians():
    layer, x = layers.Dense(16), tensor(normal(2, 16))
    layer(x)

    def jacobian():
        if BACKEND != "tensorflow":
            return getattr(framework, "func", framework).jacfwd(layer)(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return tape.jacobian(y, x)

    assert_16_bits(jacobian)


@case()
def narrow_layers_and_the_scripts_own_are_exact():
    class Own(layers.Conv1D):
        def convolution_op(self, inputs, kernel):
            assert "float32" in str(inputs.dtype) and "float32" in str(kernel.dtype)
            return super().convolution_op(inputs, kernel)

    x = normal(2, 4, 16)
    for layer in (layers.Dense(1), layers.Dense(16, dtype="float32"), Own(16, 1)):
        assert error_of(lambda: layer(x)) == 0, layer.name
    first = layers.Dense(16)
    assert error_of(lambda: first(x[..., :3])) == 0


@case()
def the_scripts_policy_and_floatx_win():
    x = normal(8, 16)
    keras.mixed_precision.set_global_policy("float32")
    layer = layers.Dense(16)
    assert error_of(lambda: layer(x)) == 0
    keras.mixed_precision.set_global_policy("mixed_float16")
    assert array(layers.Dense(16)(x)).dtype == np.float16
    forget_policy()
    keras.backend.set_floatx("float64")
    try:
        assert layers.Dense(16).compute_dtype == "float64"
    finally:
        keras.backend.set_floatx("float32")
        forget_policy()
    layer = layers.Dense(16)
    assert_16_bits(lambda: layer(x))


def forget_policy():
    keras.backend.clear_session()
    if IS_KERAS_2:
        keras.mixed_precision.set_global_policy(None)


def assert_learns(model, train):
    x = normal(256, 16)
    y = x[:, :4].sum(1, keepdims=True) / 2
    before = np.mean((array(model(x)) - y) ** 2)
    train(x, y)
    after = np.mean((array(model(x)) - y) ** 2)
    assert after < before / 10, (before, after)


@case()
def fit_learns_from_tiny_gradients_and_saves_float32():
    model = network()
    model.compile(keras.optimizers.SGD(0.05e8), "mse", loss_weights=[1e-8])
    assert_learns(model, lambda x, y: model.fit(x, y, epochs=4, verbose=0))
    assert '16"' not in model.to_json() and type(model.optimizer).__name__ == "SGD"
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        loaded = keras.models.load_model(f"{folder}/model.keras")
    assert (array(loaded(normal(8, 16))) == exact(model)).all()


@case("tensorflow")
def own_train_step_with_and_without_its_own_scaling():
    class Regression(keras.Model):
        def train_step(self, batch):
            with tf.GradientTape() as tape:
                loss = scaled = tf.reduce_mean((self(batch[0]) - batch[1]) ** 2)
                if is_scaled:
                    name = "get_scaled_loss" if IS_KERAS_2 else "scale_loss"
                    scaled = getattr(self.optimizer, name)(loss)
            gradients = tape.gradient(scaled, self.trainable_weights)
            if is_scaled and IS_KERAS_2:
                gradients = self.optimizer.get_unscaled_gradients(gradients)
            self.optimizer.apply_gradients(zip(gradients, self.trainable_weights))
            return {"error": loss}

    for is_scaled in (False, True):
        model, optimizer = network(model_class=Regression), keras.optimizers.SGD(0.05)
        if is_scaled:
            optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer)
        model.compile(optimizer)
        assert_learns(model, lambda x, y: model.fit(x, y, epochs=4, verbose=0))


@case("tensorflow")
def own_loop_in_a_graph():
    model, optimizer = network(), keras.optimizers.SGD(0.05e8)

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2) * 1e-8
        weights = model.trainable_weights
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

    assert_learns(model, lambda x, y: [step(x, y) for _ in range(30)])
    graph = step.get_concrete_function(normal(256, 16), normal(256, 1)).graph
    products = [op.outputs[0].dtype for op in graph.get_operations() if op.type == "MatMul"]
    assert products.count(HALF) >= 5, products


@case("tensorflow")
def forward_mode():
    layer, x = keras.layers.Dense(32), tensor(normal(8, 32))
    layer(x)
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
        y = layer(x)
    assert np.allclose(accumulator.jvp(y), array(layer.kernel).sum(0), atol=0.05)


@case("tensorflow")
def an_export_is_float32():
    model = network()
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder)
        loaded = tf.saved_model.load(folder)
    np.testing.assert_allclose(loaded.serve(normal(8, 16)), exact(model), atol=1e-6)


@case("tensorflow")
def sparse_inputs():
    layer, x = layers.Dense(16), tf.sparse.from_dense(normal(4, 16))
    assert error_of(lambda: layer(x)) == 0


run_cases(CASES, lambda: keras.utils.set_random_seed(0))
