"""--compile in PyTorch. Nothing is stored on a model, so it is saved and copied as before."""

import sys
import types

import torch

from .common import notice
from .torch_precision import Process
from .torch_values import tensors_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# By class of model.
COMPILED: "dict[type, Any]" = {}


def forward_of(model: "Any", args: "Any", kwargs: "Any") -> "Any":
    return model.forward(*args, **kwargs)


def is_compiled_by_script(module: "Any") -> bool:
    is_wrapper = hasattr(vars(module).get("forward"), "_torchdynamo_orig_callable")
    return is_wrapper or "dynamo_ctx" in vars(module) or module._compiled_call_impl is not None


def is_worth_compiling(modules: "list[Any]") -> bool:
    model = modules[0]
    is_one_layer = len(modules) == 1 and type(model).__module__.startswith("torch.nn.")
    is_replica = getattr(model, "_is_replica", False)
    return not (is_one_layer or is_replica or any(map(is_compiled_by_script, modules)))


def can_compile_call(arguments: "Any") -> bool:
    """Compiled code has no second derivatives, and that shows only when it is too late."""
    if Process.has_second_derivatives:
        notice("torch-compile-second", "--compile is off: the script takes second derivatives")
        return False
    may_take_penalty = any(
        tensor.is_leaf and tensor.requires_grad and not isinstance(tensor, torch.nn.Parameter)
        for tensor in tensors_in(arguments)
    )
    return not may_take_penalty


def call_compiled(model: "Any", args: "Any", kwargs: "Any") -> "Any":
    kind = type(model)
    if kind not in COMPILED:
        # The compiler limits how often one code object is compiled, so each class gets its own.
        code = forward_of.__code__.replace(co_name="forward_of_" + kind.__name__)
        COMPILED[kind] = torch.compile(types.FunctionType(code, globals()))
        config = sys.modules["torch._functorch.config"]
        # Donated buffers forbid retain_graph. A lazy backward would fail outside the retry.
        for name, value in (("donated_buffer", False), ("force_non_lazy_backward_lowering", True)):
            if hasattr(config, name):
                setattr(config, name, value)
    return COMPILED[kind](model, args, kwargs)


def say_uncompiled(model: "Any", reason: str) -> None:
    name = type(model).__name__
    notice("torch-compile-" + name, f"--compile leaves {name} uncompiled: {reason}")
