"""The tuning options in TensorFlow, Keras 3 and Keras 2 (tf-keras)."""

import os

from .common import mixed_dtype, wants_tf32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def set_up_tensorflow(tf: "Any") -> None:
    if wants_tf32() is not None:
        tf.config.experimental.enable_tensor_float_32_execution(wants_tf32())


def set_up_keras(keras: "Any") -> None:
    if mixed_dtype():
        from .keras_precision import use_16_bit_products

        use_16_bit_products(keras)
    if os.environ.get("GPUSEAT_HOOK_COMPILE"):
        from .keras_compile import compile_train_steps

        compile_train_steps(keras)
