"""Mixed precision for Keras: its own heavy layers multiply in 16 bits, and hand back float32.

Keras's mixed policy is not used, because it casts the inputs and outputs of every layer. Here the
policy stays float32, and so do biases, activations, losses, configs and the script's own code.
"""

import math
import sys

from .common import mixed_dtype, notice
from .keras_backends import backend_of
from .keras_patching import is_keras_2, patch
from .keras_products import centred_product, half_product

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .keras_backends import Backend

# Narrower layers gain nothing from tensor cores. They are also the ones that read an image's raw
# pixels or a few raw features, and that put out a regression's result.
MIN_WIDTH = 16
CONVOLUTIONS = [f"Conv{rank}D{kind}" for rank in (1, 2, 3) for kind in ("", "Transpose")]
# Set on the policy that Keras makes when the script has chosen none.
DEFAULT_MARK = "_gpuseat_is_default"


class StandIn:
    """Passed to a layer's method as `self`, so that the layer itself is never changed."""

    def __init__(self, layer: "Any", **replaced: "Any") -> None:
        vars(self).update(replaced, _stands_for=layer)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._stands_for, name)


def mark_default_policy(keras: "Any") -> None:
    """Keras 3 keeps its policy for each thread, and forgets it in clear_session()."""
    state = sys.modules["keras.src.backend.common.global_state"]

    def look_up_marked(look_up: "Any", name: str, *args: "Any", **kwargs: "Any") -> "Any":
        if name == "dtype_policy" and look_up(name) is None:
            policy = keras.DTypePolicy(keras.config.floatx())
            setattr(policy, DEFAULT_MARK, True)
            state.set_global_attribute(name, policy)
        return look_up(name, *args, **kwargs)

    stored = state.get_global_attribute("dtype_policy")
    # Before a claim(), any look-up has stored the default. Another policy is the script's own.
    if patch(state, "get_global_attribute", look_up_marked) and stored and stored.name == "float32":
        state.set_global_attribute("dtype_policy", None)


def mark_default_policy_2(keras: "Any") -> None:
    policies = sys.modules[keras.layers.Layer.__module__].policy

    def look_up_marked(look_up: "Any") -> "Any":
        policy = look_up()
        if policies._global_policy is None:
            setattr(policy, DEFAULT_MARK, True)
        return policy

    patch(policies, "global_policy", look_up_marked)


def may_use_16_bits(backend: "Backend", layer: "Any", inputs: "Any") -> bool:
    if not mixed_dtype() or not backend.suits(inputs) or layer.dtype_policy.name != "float32":
        return False
    if not hasattr(layer.dtype_policy, DEFAULT_MARK):
        notice(
            "keras-own-dtype",
            f"Keras's layer {layer.name} stays in float32, like any that was given its dtype, "
            "loaded or cloned",
        )
        return False
    notice(
        "keras",
        f"Keras's dense, convolution and attention layers multiply in {mixed_dtype()} if they are "
        f"at least {MIN_WIDTH} wide; all else stays in float32, recurrent and custom layers too",
    )
    return True


def widths(kind: str, inputs: "Any", kernel: "Any") -> "tuple[int, ...]":
    if kind == "EinsumDense":
        features = inputs.shape[-1] or 1
        return features, math.prod(kernel.shape) // features
    return tuple(kernel.shape[-2:])


def add_bias(backend: "Backend", layer: "Any", outputs: "Any") -> "Any":
    bias = backend.ops.convert_to_tensor(layer.bias)
    if getattr(layer, "data_format", None) == "channels_first":
        bias = backend.ops.reshape(bias, (-1,) + (1,) * layer.rank)
    return outputs + bias


def patch_kernel_layer(backend: "Backend", layer_class: "Any") -> None:
    kind = layer_class.__name__

    def call_in_16_bits(
        call: "Any", layer: "Any", inputs: "Any", *args: "Any", **kwargs: "Any"
    ) -> "Any":
        # A subclass has code of the script's, which must see float32.
        if type(layer) is not layer_class or not may_use_16_bits(backend, layer, inputs):
            return call(layer, inputs, *args, **kwargs)
        kernel = backend.ops.convert_to_tensor(layer.kernel)
        narrowest = min(widths(kind, inputs, kernel))
        if narrowest < MIN_WIDTH:
            return call(layer, inputs, *args, **kwargs)

        def multiply(values: "Any", weights: "Any") -> "Any":
            bare = StandIn(layer, kernel=weights, bias=None, use_bias=False, activation=None)
            vars(bare)["_compute_dtype_object"] = weights.dtype  # Keras 2's Dense casts to it
            return call(bare, values)

        # Centring reads the input once more, which would undo a large transformer's gain.
        if kind == "Dense" and (len(inputs.shape) == 2 or narrowest < 128):
            outputs = centred_product(backend, multiply, inputs, kernel)
        else:
            outputs = half_product(backend, multiply, inputs, kernel)
        if layer.bias is not None:
            outputs = add_bias(backend, layer, outputs)
        return outputs if layer.activation is None else layer.activation(outputs)

    patch(layer_class, "call", call_in_16_bits)


def patch_attention(backend: "Backend", layer_class: "Any") -> None:
    """For the two products between the projections, which are EinsumDense layers."""
    cast = backend.ops.cast

    def in_float32(function: "Callable[..., Any]") -> "Callable[..., Any]":
        def call(scores: "Any", *args: "Any", **kwargs: "Any") -> "Any":
            return cast(function(cast(scores, "float32"), *args, **kwargs), "bfloat16")

        return call

    def attend_in_bfloat16(
        attend: "Any",
        layer: "Any",
        query: "Any",
        key: "Any",
        value: "Any",
        *args: "Any",
        **kw: "Any",
    ) -> "Any":
        # In float16 the scores could overflow, and nothing would scale their gradients.
        if (
            type(layer) is not layer_class
            or mixed_dtype() != "bfloat16"
            or not may_use_16_bits(backend, layer, query)
            or query.shape[-1] < MIN_WIDTH
        ):
            return attend(layer, query, key, value, *args, **kw)
        stand_in = StandIn(
            layer,
            _masked_softmax=in_float32(layer._masked_softmax),
            _dropout_layer=in_float32(layer._dropout_layer),
        )
        halves = [cast(part, "bfloat16") for part in (query, key, value)]
        results = attend(stand_in, *halves, *args, **kw)
        return tuple(None if part is None else cast(part, "float32") for part in results)

    patch(layer_class, "_compute_attention", attend_in_bfloat16)


def use_16_bit_products(keras: "Any") -> None:
    backend = backend_of(keras)
    if backend is None:
        notice("keras", f"Keras stays in float32 on its {keras.backend.backend()} backend")
        return
    if is_keras_2(keras):
        mark_default_policy_2(keras)
    else:
        mark_default_policy(keras)
        patch_attention(backend, keras.layers.GroupQueryAttention)
    patch_attention(backend, keras.layers.MultiHeadAttention)
    for name in ["Dense", "EinsumDense", *CONVOLUTIONS]:
        patch_kernel_layer(backend, getattr(keras.layers, name))
