"""The tuning options in PyTorch: sets its flags, and installs the patches that are needed."""

import os
import sys
import types
from importlib import import_module

from .common import mixed_dtype, wants_tf32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def install(file: str, function: str, *args: "Any") -> None:
    """Once in a process, and always from the copy of this package that came first."""
    record = vars(sys.modules["torch"]).setdefault("_gpuseat_patches", (__package__, set()))
    package, installed = record
    if (function, *args) not in installed:
        getattr(import_module("." + file, package), function)(*args)
        installed.add((function, *args))


def set_up_torch(torch: "Any") -> None:
    if wants_tf32() is not None:
        in_matmul = os.environ.get("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE") == "1"
        switches = [(torch.backends.cudnn, wants_tf32()), (torch.backends.cuda.matmul, in_matmul)]
        for backend, wanted in switches:
            # One that is set no longer follows the script's torch.backends.fp32_precision.
            if backend.allow_tf32 != wanted:
                backend.allow_tf32 = wanted
    if os.environ.get("GPUSEAT_REPEATABLE"):
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.deterministic = True
    if os.environ.get("GPUSEAT_HOOK_CUDNN_BENCHMARK"):
        torch.backends.cudnn.benchmark = True
    if os.environ.get("GPUSEAT_HOOK_LOADER_WORKERS"):
        install("torch_loader", "watch_loaders")
    if mixed_dtype():
        install("torch_precision", "watch_scalers")
        install("torch_precision", "widen_for_numpy")
    if mixed_dtype() or os.environ.get("GPUSEAT_HOOK_FUSED_OPTIMIZER"):
        install("torch_optimizer", "watch_steps")
    switches_of_calls = ("GPUSEAT_HOOK_COMPILE", "GPUSEAT_HOOK_CHANNELS_LAST")
    if mixed_dtype() or any(map(os.environ.get, switches_of_calls)):
        # In this order: no model may run in float16 unless its loss can be scaled.
        install("torch_gradients", "watch_gradients")
        install("torch_calls", "watch_calls")
    if hasattr(sys.modules.get("torch._dynamo.eval_frame"), "skip_code"):
        set_up_dynamo(sys.modules["torch._dynamo.eval_frame"])


def code_in(value: "Any") -> "Iterator[types.CodeType]":
    if isinstance(value, types.FunctionType):
        value = value.__code__
    if isinstance(value, types.CodeType):
        yield value
        for constant in value.co_consts:
            yield from code_in(constant)
    elif isinstance(value, type):
        for member in vars(value).values():
            if isinstance(member, types.FunctionType):
                yield from code_in(member)


def set_up_dynamo(eval_frame: "Any") -> None:
    """Keeps the compiler out of the patches, where all models would share one cache limit."""
    package, _ = vars(sys.modules["torch"]).get("_gpuseat_patches", (__package__, None))
    for name, module in list(sys.modules.items()):
        if name.startswith(f"{package}.torch_") and not name.endswith(("_compile", "_trial")):
            for value in list(vars(module).values()):
                for code in code_in(value):
                    if code.co_filename == module.__file__:
                        eval_frame.skip_code(code)


def set_up_trainer(module: "Any") -> None:
    if mixed_dtype() and "torch" in sys.modules:
        library = module.__name__.partition(".")[0].replace("pytorch_", "")
        install("torch_trainers", "set_up_" + library, module)
