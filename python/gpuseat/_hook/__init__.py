"""The part of the tuning options that only a framework's own calls can set.

Each function runs just after its module is imported, so the script's own calls come later and win.
The program has made every choice, and hands it over in variables.

The start-up hook loads a copy of this package, as `_gpuseat_hook`, into any Python of a job. So it
imports nothing else of gpuseat's, its own imports are relative, and its annotations stay in quotes.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# With none of these set, there is nothing to call.
OPTION_VARIABLES = (
    "GPUSEAT_FLOAT32_MATH",
    "GPUSEAT_MIXED_DTYPE",
    "GPUSEAT_REPEATABLE",
    "GPUSEAT_HOOK_COMPILE",
    "GPUSEAT_HOOK_CHANNELS_LAST",
    "GPUSEAT_HOOK_FUSED_OPTIMIZER",
    "GPUSEAT_HOOK_CUDNN_BENCHMARK",
    "GPUSEAT_HOOK_LOADER_WORKERS",
)


def lazily(file: str, function: str) -> "Callable[[Any], None]":
    """A function of this package, which is loaded only in a process that uses its framework."""

    def call(module: "Any") -> None:
        from importlib import import_module

        from .common import guarded

        guarded(getattr(import_module("." + file, __name__), function))(module)

    return call


AFTER_IMPORT = {
    "tensorflow": lazily("keras_options", "set_up_tensorflow"),
    "keras": lazily("keras_options", "set_up_keras"),
    "tf_keras": lazily("keras_options", "set_up_keras"),
    "torch": lazily("torch_options", "set_up_torch"),
    "torch._dynamo.eval_frame": lazily("torch_options", "set_up_dynamo"),
    "accelerate.accelerator": lazily("torch_options", "set_up_trainer"),
    "transformers.training_args": lazily("torch_options", "set_up_trainer"),
    "lightning.pytorch.trainer.connectors.accelerator_connector": lazily(
        "torch_options", "set_up_trainer"
    ),
    "pytorch_lightning.trainer.connectors.accelerator_connector": lazily(
        "torch_options", "set_up_trainer"
    ),
    "jax": lazily("jax_options", "set_up_jax"),
}
