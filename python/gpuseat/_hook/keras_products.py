"""Products that take and give float32, but multiply in 16 bits, on any Keras backend.

A `multiply` is linear in each of its two arguments, like a matrix product or a convolution.
"""

import math

from .common import mixed_dtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .keras_backends import Backend

    Multiply = Callable[[Any, Any], Any]

# No element of a product exceeds the product of its operands' Euclidean norms. With both below
# this, that is half of float16's largest number.
MAX_NORM = 181.0


def finite_part(ops: "Any", values: "Any") -> "Any":
    """So that one row with a NaN does not spoil the others."""
    return ops.where(ops.isfinite(values), values, 0.0)


def float16_scale(ops: "Any", values: "Any") -> "Any":
    """The largest power of two that keeps their norm within MAX_NORM."""
    finite = finite_part(ops, ops.stop_gradient(values))
    squares = ops.maximum(ops.sum(finite * finite), 1e-30)
    exponent = ops.floor(math.log2(MAX_NORM) - ops.log(squares) / math.log(4))
    return 2.0 ** ops.maximum(exponent, -60.0)


def scaled_product(ops: "Any", multiply: "Multiply", left: "Any", right: "Any") -> "Any":
    """In float16, at any magnitude. Its own gradient would not be scaled."""
    left_scale, right_scale = float16_scale(ops, left), float16_scale(ops, right)
    halves = ops.cast(left * left_scale, "float16"), ops.cast(right * right_scale, "float16")
    return ops.cast(multiply(*halves), "float32") * (1 / (left_scale * right_scale))


def half_product(backend: "Backend", multiply: "Multiply", left: "Any", right: "Any") -> "Any":
    if mixed_dtype() == "float16":
        return backend.float16_product(multiply, left, right)
    cast = backend.ops.cast
    return cast(multiply(cast(left, "bfloat16"), cast(right, "bfloat16")), "float32")


def centred_product(backend: "Backend", multiply: "Multiply", rows: "Any", kernel: "Any") -> "Any":
    """Multiplies what all rows have in common in float32, so years like 2024 and 2025 stay apart.

    Each feature's offset is its value nearest to zero, or zero if it has both signs. Unlike the
    mean, that makes no value larger, so an outlier costs the other rows no digits.
    """
    ops = backend.ops
    values, axes = ops.stop_gradient(rows), tuple(range(len(rows.shape) - 1))
    least = ops.min(values, axis=axes, keepdims=True)
    most = ops.max(values, axis=axes, keepdims=True)
    offsets = finite_part(ops, ops.maximum(least, 0.0) + ops.minimum(most, 0.0))
    return half_product(backend, multiply, rows - offsets, kernel) + multiply(offsets, kernel)
