"""--compile for Keras: XLA for the train step, where Keras and the script left it open.

The model's `jit_compile` stays as it is. It would be saved with the model, and it would make a
step that XLA cannot compile an error.
"""

import functools
import inspect
import os
import sys

from .common import notice
from .keras_patching import hide_from_autograph, is_keras_2, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# Set on a Keras 3 model, whose compile() turns "auto" into True or False.
LEFT_OPEN = "_gpuseat_may_compile"


def obstacle_in_model(keras: "Any", model: "Any") -> "str | None":
    tf = sys.modules["tensorflow"]
    if tf.distribute.has_strategy():
        return "it is distributed"
    if os.environ.get("GPUSEAT_REPEATABLE") or (
        sys.modules["tensorflow.python.framework.config"].is_op_determinism_enabled()
    ):
        return "XLA lacks deterministic forms of some operations"
    on_gpu = bool(tf.config.get_visible_devices("GPU"))
    for layer in model._flatten_layers():
        if not getattr(layer, "supports_jit", True):
            return f"its layer {layer.name} does not support XLA"
        if on_gpu and isinstance(layer, keras.layers.RNN):
            return f"its layer {layer.name} would lose cuDNN"
    return None


def obstacle_in_step(compiled: "Any", batch: "Any") -> "str | None":
    """Translates the step for a batch of zeros, without running it."""
    tf = sys.modules["tensorflow"]
    parts = [part for part in tf.nest.flatten(batch) if part is not None]
    if not all(isinstance(part, tf.Tensor) and part.dtype != tf.string for part in parts):
        return "its batches are not dense numbers"
    if not all(part.shape[1:].is_fully_defined() for part in parts):
        return "its batches vary in shape, and each shape would be compiled anew"

    def zeros_like(part: "Any") -> "Any":
        return None if part is None else tf.zeros([size or 2 for size in part.shape], part.dtype)

    # A trace that fails leaves the variables that it made without values, so this one makes them.
    tf.function(compiled.python_function, autograph=False).get_concrete_function(batch)
    with tf.init_scope():
        zeros = tf.nest.map_structure(zeros_like, batch)
    try:
        translate = compiled.experimental_get_compiler_ir(zeros)
        with tf.init_scope():
            translate("hlo")
    except Exception:  # it may come from the script's code, given a batch size it does not expect
        return "XLA cannot translate it"
    return None


def compiled_if_possible(keras: "Any", model: "Any", step: "Any") -> "Callable[[Any], Any]":
    tf = sys.modules["tensorflow"]
    autograph = tf.__internal__.autograph

    @functools.wraps(step)
    def train_step(batch: "Any") -> "Any":
        plain = autograph.tf_convert(step, autograph.control_status_ctx(), False)
        if is_keras_2(keras):
            is_open = model.jit_compile is None
        else:
            is_open = vars(model).get(LEFT_OPEN) and not model.jit_compile
        if not (is_open and os.environ.get("GPUSEAT_HOOK_COMPILE") and tf.inside_function()):
            return plain(batch)
        compiled = tf.function(lambda data: plain(data), jit_compile=True, autograph=False)
        obstacle = obstacle_in_model(keras, model) or obstacle_in_step(compiled, batch)
        if obstacle is None:
            return compiled(batch)
        notice("keras-xla", f"XLA compiles only parts of {model.name}'s train step, as {obstacle}")
        return plain(batch)

    vars(train_step)["_gpuseat_compiles"] = True
    return hide_from_autograph(train_step)


def compile_train_steps(keras: "Any") -> None:
    def compile_and_note(compile: "Any", model: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        result = compile(model, *args, **kwargs)
        given = inspect.signature(compile).bind(model, *args, **kwargs).arguments
        vars(model)[LEFT_OPEN] = (
            given.get("jit_compile", "auto") == "auto" and not model.jit_compile
        )
        return result

    def make_compiled(make: "Any", model: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        step = model.train_step
        if os.environ.get("GPUSEAT_HOOK_COMPILE") and not hasattr(step, "_gpuseat_compiles"):
            vars(model)["train_step"] = compiled_if_possible(keras, model, step)
        return make(model, *args, **kwargs)

    if is_keras_2(keras):
        patch(keras.Model, "make_train_function", make_compiled)
    elif keras.backend.backend() == "tensorflow":
        patch(keras.Model, "compile", compile_and_note)
        patch(keras.Model, "make_train_function", make_compiled)
    elif keras.backend.backend() == "torch":
        notice(
            "keras-xla",
            "Keras is not compiled on its torch backend, where a failure would end the script; "
            "pass jit_compile=True to compile() to try it",
        )
