"""The tuning options in TensorFlow and Keras."""

import sys

from .common import mixed_dtype, notice, wants_tf32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def mixed_policy(scaling_call: str) -> str:
    if mixed_dtype() == "float16":
        notice(
            "keras",
            "Keras uses mixed_float16: fit() scales the loss, but a training loop or train_step "
            f"of your own must call the optimizer's {scaling_call}",
        )
    return "mixed_" + mixed_dtype()


def set_up_tensorflow(tf: "Any") -> None:
    if wants_tf32() is not None:
        tf.config.experimental.enable_tensor_float_32_execution(wants_tf32())


def set_up_keras(keras: "Any") -> None:
    """Keras 3 keeps its policy for each thread, and forgets it in clear_session()."""
    if not mixed_dtype() or keras.__version__.startswith("2."):
        return
    state: Any = sys.modules["keras.src.backend.common.global_state"]
    look_up = state.get_global_attribute

    def look_up_with_policy(name: str, *args: "Any", **kwargs: "Any") -> "Any":
        is_unset = name == "dtype_policy" and look_up(name) is None
        if is_unset and mixed_dtype() and keras.config.floatx() == "float32":
            keras.mixed_precision.set_global_policy(mixed_policy("scale_loss()"))
        return look_up(name, *args, **kwargs)

    state.get_global_attribute = look_up_with_policy
    # Before a claim(), any look-up has stored the default. Another policy is the script's own.
    if getattr(look_up("dtype_policy"), "name", None) == "float32":
        state.set_global_attribute("dtype_policy", None)


def set_up_keras_2(policy: "Any") -> None:
    """Only when a layer first asks: making a policy starts CUDA, which fixes the mask."""
    if not mixed_dtype():
        return
    import functools

    look_up = policy.global_policy

    @functools.wraps(look_up)
    def look_up_with_default() -> "Any":
        if policy._global_policy is None and mixed_dtype() and look_up().name == "float32":
            policy.set_global_policy(mixed_policy("get_scaled_loss()"))
        return look_up()

    policy.global_policy = look_up_with_default
