"""What Keras's 16-bit products need of TensorFlow, JAX and PyTorch.

float16 needs no loss scaling here. Both gradients of a product are products too, so each is
computed like the product itself, with scales of its own. That holds for any training loop and for
gradients of gradients, and the script only ever sees true gradients.
"""

import os
import sys
import threading
from functools import partial
from types import SimpleNamespace

from .keras_patching import is_keras_2, patch
from .keras_products import scaled_product

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .keras_products import Multiply


def is_forced() -> bool:
    return bool(os.environ.get("GPUSEAT_MIXED_ANYWHERE"))


class Backend:
    ops: "Any"  # keras.ops, or as much of it as the products use

    def suits(self, inputs: "Any") -> bool:
        """Whether it is a dense float32 tensor, on a GPU, and not part of an export."""
        raise NotImplementedError

    def float16_product(self, multiply: "Multiply", left: "Any", right: "Any") -> "Any":
        raise NotImplementedError


class TensorFlow(Backend):
    def __init__(self, keras: "Any") -> None:
        self.tf = tf = sys.modules["tensorflow"]
        self.ops = SimpleNamespace(
            **{name: getattr(tf, name) for name in ("cast", "floor", "maximum", "minimum")},
            **{name: getattr(tf, "reduce_" + name) for name in ("max", "min", "sum")},
            convert_to_tensor=tf.convert_to_tensor,
            isfinite=tf.math.is_finite,
            log=tf.math.log,
            reshape=tf.reshape,
            stop_gradient=tf.stop_gradient,
            where=tf.where,
        )
        self.thread = threading.local()
        patch(keras.Model, "test_step", self.run_inference_step)
        patch(keras.Model, "predict_step", self.run_inference_step)

    def run_inference_step(self, step: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        autograph = self.tf.__internal__.autograph
        before, self.thread.is_in_step = getattr(self.thread, "is_in_step", False), True
        try:
            return autograph.tf_convert(step, autograph.control_status_ctx(), False)(
                *args, **kwargs
            )
        finally:
            self.thread.is_in_step = before

    def suits(self, inputs: "Any") -> bool:
        tf = self.tf
        if not isinstance(inputs, tf.Tensor) or inputs.dtype != tf.float32 or not inputs.shape.rank:
            return False
        # Any other graph may be on its way to a SavedModel, TFLite or ONNX, or be tf.data's.
        is_run_here = (
            tf.executing_eagerly()
            or getattr(self.thread, "is_in_step", False)
            or not sys.modules["tensorflow.python.pywrap_tfe"].TFE_Py_TapeSetIsEmpty()
        )
        return is_run_here and (is_forced() or bool(tf.config.get_visible_devices("GPU")))

    def float16_product(self, multiply: "Multiply", left: "Any", right: "Any") -> "Any":
        tf = self.tf
        # A custom gradient has no forward mode.
        _, tangents = sys.modules["tensorflow.python.pywrap_tfe"].TFE_Py_PackJVPs([left, right])
        if tangents:
            return multiply(left, right)

        def transposed(linear: "Multiply", like: "Any") -> "Multiply":
            def pull_back(upstream: "Any", other: "Any") -> "Any":
                zeros = tf.zeros(tf.shape(like), tf.float16)
                zeros.set_shape(like.shape)
                with tf.GradientTape(watch_accessed_variables=False) as tape:
                    tape.watch(zeros)
                    result = linear(zeros, other)
                return tape.gradient(result, zeros, upstream)

            return pull_back

        def with_gradient(a: "Any", b: "Any") -> "Any":
            def gradient(upstream: "Any") -> "Any":
                upstream = tf.convert_to_tensor(upstream)
                return (
                    self.float16_product(transposed(multiply, a), upstream, b),
                    self.float16_product(transposed(lambda y, x: multiply(x, y), b), upstream, a),
                )

            operands = tf.stop_gradient(a), tf.stop_gradient(b)
            return scaled_product(self.ops, multiply, *operands), gradient

        return tf.custom_gradient(with_gradient)(left, right)


class Jax(Backend):
    def __init__(self, keras: "Any") -> None:
        from importlib import import_module

        self.jax = jax = sys.modules["jax"]
        self.ops = keras.ops
        ad, batching, mlir = (
            import_module("jax.interpreters." + name) for name in ("ad", "batching", "mlir")
        )
        # A primitive, because jax.custom_vjp would make jax.jvp and jax.hessian raise.
        self.primitive = product = import_module("jax.extend.core").Primitive("gpuseat_product")

        def compute(left: "Any", right: "Any", *, multiply: "Multiply") -> "Any":
            return scaled_product(self.ops, multiply, left, right)

        def result_type(left: "Any", right: "Any", *, multiply: "Multiply") -> "Any":
            return jax.make_jaxpr(partial(compute, multiply=multiply))(left, right).out_avals[0]

        def transposed(linear: "Multiply", like: "Any") -> "Multiply":
            def pull_back(upstream: "Any", other: "Any") -> "Any":
                zeros = jax.numpy.zeros(like.shape, "float16")
                return jax.vjp(lambda unknown: linear(unknown, other), zeros)[1](upstream)[0]

            return pull_back

        def transpose(upstream: "Any", a: "Any", b: "Any", *, multiply: "Multiply") -> "Any":
            upstream = ad.instantiate_zeros(upstream)
            if ad.is_undefined_primal(a):
                return self.float16_product(transposed(multiply, a.aval), upstream, b), None
            swapped = transposed(lambda y, x: multiply(x, y), b.aval)
            return None, self.float16_product(swapped, upstream, a)

        def batch(operands: "Any", axes: "Any", *, multiply: "Multiply") -> "Any":
            return self.float16_product(jax.vmap(multiply, tuple(axes)), *operands), 0

        product.def_impl(compute)
        product.def_abstract_eval(result_type)
        mlir.register_lowering(product, mlir.lower_fun(compute, multiple_results=False))
        ad.defjvp(
            product,
            lambda tangent, _, right, multiply: self.float16_product(multiply, tangent, right),
            lambda tangent, left, _, multiply: self.float16_product(multiply, left, tangent),
        )
        ad.primitive_transposes[product] = transpose
        batching.primitive_batchers[product] = batch

    def suits(self, inputs: "Any") -> bool:
        tf = sys.modules.get("tensorflow")
        return (
            isinstance(inputs, self.jax.Array)
            and inputs.dtype == "float32"
            and 0 not in inputs.shape
            and not (tf and tf.inside_function())  # Keras exports through TensorFlow
            and (is_forced() or self.jax.default_backend() == "gpu")
        )

    def float16_product(self, multiply: "Multiply", left: "Any", right: "Any") -> "Any":
        return self.primitive.bind(left, right, multiply=multiply)


class Torch(Backend):
    def __init__(self, keras: "Any") -> None:
        self.torch = torch = sys.modules["torch"]
        self.ops = ops = keras.ops
        # Looked up here, so that PyTorch before 2.4 gets a notice and not an error in a layer.
        self.has_autocast = torch.amp.is_autocast_available

        def transposed(linear: "Multiply", shape: "Any") -> "Multiply":
            def pull_back(upstream: "Any", other: "Any") -> "Any":
                zeros = other.new_zeros(shape)
                return torch.func.vjp(lambda unknown: linear(unknown, other), zeros)[1](upstream)[0]

            return pull_back

        class Product(torch.autograd.Function):  # type: ignore[name-defined, misc]
            generate_vmap_rule = True
            forward = staticmethod(lambda multiply, a, b: scaled_product(ops, multiply, a, b))

            @staticmethod
            def setup_context(context: "Any", inputs: "Any", _: "Any") -> None:
                context.multiply = inputs[0]
                context.save_for_backward(*inputs[1:])
                context.save_for_forward(*inputs[1:])

            @staticmethod
            def backward(context: "Any", upstream: "Any") -> "Any":
                multiply, (a, b) = context.multiply, context.saved_tensors
                for_a = for_b = None
                if context.needs_input_grad[1]:
                    for_a = Product.apply(transposed(multiply, a.shape), upstream, b)
                if context.needs_input_grad[2]:
                    swapped = transposed(lambda y, x: multiply(x, y), b.shape)
                    for_b = Product.apply(swapped, upstream, a)
                return None, for_a, for_b

            @staticmethod
            def jvp(context: "Any", _: "Any", a_tangent: "Any", b_tangent: "Any") -> "Any":
                multiply, (a, b) = context.multiply, context.saved_tensors
                return Product.apply(multiply, a_tangent, b) + Product.apply(multiply, a, b_tangent)

        self.function = Product

    def suits(self, inputs: "Any") -> bool:
        torch = self.torch
        return (
            isinstance(inputs, torch.Tensor)
            and (inputs.dtype, inputs.layout) == (torch.float32, torch.strided)
            and (inputs.is_cuda or (is_forced() and not inputs.is_meta))
            and 0 not in inputs.shape
            and self.has_autocast(inputs.device.type)
            and not torch.is_autocast_enabled(inputs.device.type)
            # Exports, and the script's own torch.compile, which cannot trace the product.
            and not (torch.jit.is_tracing() or torch.compiler.is_compiling())
        )

    def float16_product(self, multiply: "Multiply", left: "Any", right: "Any") -> "Any":
        return self.function.apply(multiply, left, right)


def backend_of(keras: "Any") -> "Backend | None":
    name = "tensorflow" if is_keras_2(keras) else keras.backend.backend()
    kind = {"tensorflow": TensorFlow, "jax": Jax, "torch": Torch}.get(name)
    return None if kind is None else kind(keras)
