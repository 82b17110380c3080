"""The part of the tuning options that only a framework's own calls can set.

Each function runs just after its module is imported, so the script's own calls come later and win.
The program has made every choice, and hands it over in variables.

The start-up hook loads a copy of this file into any Python of a job, so it imports nothing of
gpuseat's and its annotations stay in quotes.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

DETERMINISTIC_XLA = "--xla_gpu_deterministic_ops"


def notice(topic: str, text: str) -> None:
    """Once, and not again in the workers that this process starts."""
    said = os.environ.get("GPUSEAT_HOOK_SAID", "").split()
    if topic not in said and not os.environ.get("GPUSEAT_HOOK_QUIET") and sys.stderr is not None:
        os.environ["GPUSEAT_HOOK_SAID"] = " ".join(said + [topic])
        print("gpuseat: " + text, file=sys.stderr, flush=True)


def mixed_dtype() -> str:
    return os.environ.get("GPUSEAT_MIXED_DTYPE", "")


def wants_tf32() -> "bool | None":
    return {"tf32": True, "full": False}.get(os.environ.get("GPUSEAT_FLOAT32_MATH", ""))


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


def set_up_torch(torch: "Any") -> None:
    if wants_tf32() is not None:
        in_matmul = os.environ.get("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE") == "1"
        switches = [(torch.backends.cudnn, wants_tf32()), (torch.backends.cuda.matmul, in_matmul)]
        for backend, wanted in switches:
            # One that is set no longer follows the script's torch.backends.fp32_precision.
            if backend.allow_tf32 != wanted:
                backend.allow_tf32 = wanted
    if mixed_dtype():
        if hasattr(torch, "set_autocast_dtype"):
            torch.set_autocast_dtype("cuda", getattr(torch, mixed_dtype()))
        else:
            torch.set_autocast_gpu_dtype(getattr(torch, mixed_dtype()))
        notice(
            "torch",
            "PyTorch has no safe switch for mixed precision: only code under "
            f"torch.autocast('cuda'), and Keras's layers, compute in {mixed_dtype()}",
        )
    if os.environ.get("GPUSEAT_REPEATABLE"):
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.deterministic = True


def set_up_jax(jax: "Any") -> None:
    # Many scripts assign XLA_FLAGS for some other purpose before the import.
    flags = os.environ.get("XLA_FLAGS", "").strip()
    is_lost = DETERMINISTIC_XLA not in flags and flags[:2] in ("", "--")
    if os.environ.get("GPUSEAT_REPEATABLE") and is_lost:
        # In front, as XLA stops reading at a word that is no flag.
        os.environ["XLA_FLAGS"] = f"{DETERMINISTIC_XLA}=true {flags}".strip()
    if mixed_dtype():
        notice(
            "jax",
            "JAX has no switch for mixed precision: only arrays that the script casts to "
            f"GPUSEAT_MIXED_DTYPE, and Keras's layers, compute in {mixed_dtype()}",
        )


def guarded(set_up: "Callable[[Any], None]") -> "Callable[[Any], None]":
    """A release that lacks a call, or another module of the same name, must still import."""

    def attempt(module: "Any") -> None:
        try:
            set_up(module)
        except (AttributeError, KeyError, RuntimeError, ValueError) as error:
            name = module.__name__
            notice(name + "-failed", f"cannot apply the tuning options to this {name}: {error!r}")

    return attempt


AFTER_IMPORT = {
    "tensorflow": guarded(set_up_tensorflow),
    "keras": guarded(set_up_keras),
    "keras.mixed_precision.policy": guarded(set_up_keras_2),
    "keras.src.mixed_precision.policy": guarded(set_up_keras_2),
    "tf_keras.src.mixed_precision.policy": guarded(set_up_keras_2),
    "torch": guarded(set_up_torch),
    "jax": guarded(set_up_jax),
}
