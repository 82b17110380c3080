"""What a running framework really does, for the tests of the tuning options."""

import os
from pathlib import Path


def threads_named(part):
    names = (
        Path(f"/proc/self/task/{task}/comm").read_text() for task in os.listdir("/proc/self/task")
    )
    return sum(part in name for name in names)


def torch_state():
    import torch

    before = threads_named("")
    torch.ones(1 << 22).exp().sum()
    return {
        "threads": torch.get_num_threads(),
        "workers": threads_named("") - before,
        "tf32": [torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32],
        "autocast": str(torch.get_autocast_dtype("cuda")),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
    }


def has_xla_cluster():
    import tensorflow as tf
    from tensorflow.python.eager import context

    chain = tf.function(lambda x: tf.reduce_sum(tf.tanh(tf.sin(x) * x + tf.exp(x)) * tf.cos(x)))
    context.enable_run_metadata()
    chain(tf.ones(64))
    graphs = context.export_run_metadata().function_graphs
    context.disable_run_metadata()
    parts = [part for graph in graphs for part in graph.partition_graphs]
    assert parts
    return any(node.op == "_XlaRun" for part in parts for node in part.node)


def refuses_unseeded_numbers():
    import tensorflow as tf

    try:
        tf.random.normal([1])
    except RuntimeError:
        return True
    return False


def tensorflow_state():
    import tensorflow as tf

    return {
        "cluster": has_xla_cluster(),
        "tf32": tf.config.experimental.tensor_float_32_execution_enabled(),
        "deterministic": refuses_unseeded_numbers(),
        "threads": threads_named(""),
        "inter_op": threads_named("Compute"),
    }


def product_type(keras):
    """The type in which a new Dense layer multiplies while it is trained."""
    import tensorflow as tf

    layer = keras.layers.Dense(128, kernel_initializer="ones")
    layer.build((2, 2, 128))

    def forward():
        with tf.GradientTape():
            return layer(tf.ones((2, 2, 128)))

    traced = tf.function(forward, autograph=False).get_concrete_function()
    assert traced.structured_outputs.dtype == tf.float32
    (product,) = (op for op in traced.graph.get_operations() if "MatMul" in op.type)
    return product.outputs[0].dtype.name


def jax_state():
    import jax

    x = jax.numpy.ones((64, 64))
    lowered = jax.jit(lambda x: x @ x).lower(x)
    lowered.compile()(x).block_until_ready()
    return {
        "precision": [word for word in ("HIGHEST", "HIGH]") if word in lowered.as_text()],
        "threads": threads_named("XLAEigen"),
        "cache": jax.config.jax_compilation_cache_dir,
    }
