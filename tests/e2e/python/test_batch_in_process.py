"""find_batch_size, and Locator's get_optimal_batch_size on top of it."""

import pytest
from lab import cards
from python_jobs import run_script


def test_wrong_arguments_are_named(single):
    script = """
    find = gpuseat.find_batch_size
    with raises(TypeError, "step must be"): find(8)
    with raises(TypeError, "max must be a whole"): find(print, max=8.5)
    with raises(TypeError, "headroom must be"): find(print, headroom=None)
    with raises(gpuseat.RequestError, "headroom=10"): find(print, headroom=10)
    with raises(gpuseat.RequestError, "'jax'", "gpuseat batch"): find(print, framework="jax")
    with raises(gpuseat.RequestError, "which framework"): find(print)
    """
    run_script(single, script)


@pytest.mark.framework
def test_pytorch(framework_lab):
    script = """
    gpuseat.claim(memory="8G")
    import torch
    from functools import partial
    model = torch.nn.Sequential(torch.nn.Linear(8, 1024), torch.nn.GELU()).cuda()

    def step(size):
        model(torch.ones(size, 1024, 8, device="cuda")).square().mean().backward()

    def peak_at(size):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        step(size)
        return torch.cuda.max_memory_allocated()

    step(1)
    held = torch.cuda.memory_allocated()
    find = partial(gpuseat.find_batch_size, quiet=True)
    most = find(step, headroom=0)
    assert torch.cuda.memory_allocated() == held and torch.cuda.memory_reserved() < 64 * MIB
    assert 0.8 * 8 * GIB < peak_at(most) < 8 * GIB
    with raises(torch.OutOfMemoryError): peak_at(most * 20 // 19 + 1)

    usable = 8 * GIB - (576 + 164) * MIB
    assert 0.47 * usable < peak_at(find(step, headroom=0.5)) <= 0.5 * usable
    assert find(step, headroom="1G", max=1000, dataset_size=700, multiple_of=16) == 64
    assert find(step, headroom=0, power_of_two=True) == 1 << most.bit_length() - 1

    with raises(gpuseat.BatchSizeError, "the minimum, size 5000"): find(step, min=5000)
    assert torch.cuda.memory_allocated() == held and torch.cuda.memory_reserved() < 64 * MIB
    with raises(gpuseat.RequestError, "min 9 is above max 8"): find(step, min=9, max=8)
    with raises(gpuseat.BatchSizeError, "took no GPU memory"): find(lambda size: None)
    with raises(gpuseat.BatchSizeError, "does not depend"): find(lambda size: step(4))

    def skips_a_batch_that_is_too_large(size):
        with contextlib.suppress(torch.OutOfMemoryError): step(size)

    assert 0.9 * most <= find(skips_a_batch_that_is_too_large, headroom=0, max=9999) <= 1.06 * most
    with raises(gpuseat.BatchSizeError, "the minimum"):
        find(skips_a_batch_that_is_too_large, min=5000, max=5000)

    def breaks(size):
        step(size) if size < 10 else {}["missing"]

    with contextlib.redirect_stderr(io.StringIO()) as said, raises(KeyError):
        gpuseat.find_batch_size(breaks)
    assert "size 2 fits" in said.getvalue() and "last size that fitted was 2" in said.getvalue()
    """
    run_script(framework_lab(cards(2)), script, "torch")


@pytest.mark.framework
@pytest.mark.full
def test_tensorflow(framework_lab):
    script = """
    import tensorflow as tf
    from gpuseat import tensorflow as setup
    setup.select_gpus(1)

    def step(size):
        values = tf.fill([size, 1 << 20], 1.0)
        return values + tf.fill([size, 1 << 20], 2.0)

    assert 0.95 * 170 <= gpuseat.find_batch_size(step, headroom=0.5) <= 2048 // 12
    assert gpuseat.find_batch_size(lambda size: step(size * 200), max=2) == 1
    assert tf.config.experimental.get_memory_info("GPU:0")["current"] < MIB
    assert used_mib()[0] == 0
    """
    # TensorFlow leaves 1536 MiB and the context 400, so it preallocates 4 GiB.
    run_script(framework_lab(cards(2, 6032, reserved_mib=0)), script, "tensorflow")


LOCATOR = """
    from gpuseat.compat.locator import GPUOptimizer
    optimal = GPUOptimizer.get_optimal_batch_size
    import numpy as np, tensorflow as tf
    layers = tf.keras.layers
"""


@pytest.mark.framework
@pytest.mark.full
@pytest.mark.parametrize("keras", ["2", "3"])
def test_locators_drop_in(framework_lab, keras):
    script = """
    GPUOptimizer.optimize_gpu_memory("limit", 8192)
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    sizes = []

    class Drifts(layers.Layer):
        # Kernels compute nothing here, so batch normalisation could not show a change.
        def build(self, shape):
            self.seen = self.add_weight(name="seen", shape=(4,), trainable=False)

        def call(self, values, training=False):
            if training:
                sizes.append(values.shape[0] or 32)  # Keras 2 also traces it
                self.seen.assign(np.full(4, len(sizes), "float32"))
            return values

    model = tf.keras.Sequential([layers.Dense(1024, "relu"), Drifts(), layers.Dense(1)])
    shape = (1024, 8)
    model(tf.zeros((1, *shape)))
    model.layers[1].seen.assign(np.full(4, -7, "float32"))

    def share_at(size):
        tf.config.experimental.reset_memory_stats("GPU:0")
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(tf.zeros((size, *shape))))
        tape.gradient(loss, model.trainable_variables)
        return tf.config.experimental.get_memory_info("GPU:0")["peak"] / (8 * GIB)

    for usage in (0.1, 0.3):
        size = optimal(model, shape, usage, verbose=False)
        assert size.bit_count() == 1 and share_at(size) <= usage < share_at(2 * size), size
    assert list(model.layers[1].seen.numpy()) == [-7] * 4 and min(sizes) == 32
    assert tf.keras.mixed_precision.global_policy().name == "mixed_float16"

    lines = printed_by(lambda: optimal(model, shape, dataset_size=1000)).splitlines()
    assert len(lines) == 2 and "to 100 " in lines[0] and lines[1].endswith(" 64")
    assert printed_by(lambda: optimal(model, shape, max_batch_size=32, verbose=False)) == ""
    assert optimal(model, shape, min_batch_size=48, dataset_size=50) == 48
    assert optimal(model, shape, share_at(size + 9), min_batch_size=size + 1) == size + 1
    with raises(gpuseat.BatchSizeError, "min_batch_size=32"): optimal(model, shape, 0.001)
    with raises((ValueError, tf.errors.InvalidArgumentError)): optimal(model, (1024, 9))
    """
    env = {"TF_USE_LEGACY_KERAS": int(keras == "2")}
    run_script(framework_lab(cards()), LOCATOR + script, "tensorflow", env=env)


@pytest.mark.framework
@pytest.mark.full
def test_with_no_gpu(framework_lab):
    script = """
    assert optimal(None, (4,)) == 32 and optimal(None, (4,), min_batch_size=5) == 5
    with raises(ValueError, "target_memory_usage"): optimal(None, (4,), 90)
    assert optimal(None, (4,), max_batch_size=16) == 16
    with raises(gpuseat.NoGpuError): gpuseat.find_batch_size(print)
    """
    run_script(framework_lab("none"), LOCATOR + script, "tensorflow")
