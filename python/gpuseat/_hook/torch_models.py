"""What is known of a model: how the options may treat it, and where it leaves its results.

A module is treated in one of three ways. It is run *whole* under the options, and its results are
made ordinary again. Or it is *opened*: its own code runs as written, and each module that it calls
counts as outermost. Or it is *left*, with all that it calls.
"""

import contextlib
import weakref

import torch

from . import torch_compile as compiling
from . import torch_precision as precision
from .common import mixed_dtype, notice
from .torch_gradients import has_channels_innermost, ordinary_copy
from .torch_precision import HALVES, Process
from .torch_values import MODULE_FIELDS, is_on, map_tensors, tensors_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator
    from typing import Any

nn = torch.nn
WHOLE, OPENED, LEFT = "whole", "opened", "left"
CONVOLUTIONS = (nn.Conv2d, nn.ConvTranspose2d)
# Rounding adds up in a recurrent state, and TorchScript does not follow autocast reliably.
FLOAT32_LAYERS = (nn.RNNBase, nn.RNNCellBase, torch.jit.ScriptModule)
WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel, nn.modules.loss._Loss)
LEFT_PACKAGES = ("keras.", "torchmetrics.", "torch.distributed.fsdp.", "deepspeed.")


class Options:
    """What is in force inside one outermost call."""

    def __init__(self, device: str = "cpu", dtype: "Any" = None, reorders: bool = False) -> None:
        self.device = device
        self.dtype = dtype
        self.reorders = reorders
        self.last_layer: Any = None  # its dict of hooks stands for it

    def make_ordinary(self, value: "Any", own: "Container[int]" = ()) -> "Any":
        """`own` has the ids of tensors that the script made so itself."""
        copies: dict[int, tuple[Any, Any]] = {}

        def copy_once(tensor: "Any") -> "Any":
            if id(tensor) in own:
                return tensor
            if id(tensor) not in copies:
                copies[id(tensor)] = (tensor, ordinary_copy(tensor, self.dtype, self.reorders))
            return copies[id(tensor)][1]

        return map_tensors(value, copy_once)

    def is_unusual(self, tensor: "Any") -> bool:
        return tensor.dtype == self.dtype or (self.reorders and has_channels_innermost(tensor))


class Model:
    """What is known of a module that has been called outermost."""

    def __init__(self) -> None:
        self.treatment = WHOLE
        self.is_unsafe = False
        self.calls: dict[tuple[bool, bool], int] = {}
        self.first_pass = Process.backward_passes
        self.weight_kind: Any = None
        self.has_convolutions = False
        self.can_compile = False
        self.has_failed_to_compile = False
        # A last layer that is to stay in float32, and the backward pass that this waits for.
        self.new_head: tuple[Any, int] | None = None
        self.last_options: Options | None = None  # None if it was opened
        self.hooks: list[Any] = []
        self.stores: set[tuple[str, str]] = set()  # modules' paths, and attributes with results


# By the id of a module's dict of hooks, which DataParallel's replicas share with their original.
MODELS: "dict[int, Model]" = {}
FLOAT32_HEADS: "set[int]" = set()


def key_of(module: "Any") -> int:
    return id(module._forward_hooks)


def model_of(module: "Any") -> Model:
    key = key_of(module)
    if key not in MODELS:
        MODELS[key] = Model()
        weakref.finalize(module._forward_hooks, MODELS.pop, key, None)
    return MODELS[key]


def hooks_of(module: "Any") -> "tuple[Any, ...]":
    forward = (module._forward_hooks, module._forward_pre_hooks)
    return (*forward, module._backward_hooks, module._backward_pre_hooks)


def weights_of(module: "Any") -> "Iterator[Any]":
    if not vars(module).get("_is_replica"):
        yield from module.parameters()
        return
    for part in module.modules():
        yield from part._former_parameters.values()


def package_to_leave(module: "Any") -> "str | None":
    names = (kind.__module__ for kind in type(module).__mro__)
    return next((name for name in names if name.startswith(LEFT_PACKAGES)), None)


def say_of(module: "Any", text: str) -> None:
    name = type(module).__name__
    notice("torch-model-" + name, text.replace("{}", name, 1))


def survey(module: "Any", model: Model) -> None:
    modules = list(module.modules())
    package = package_to_leave(module)
    model.treatment = WHOLE
    if package or isinstance(module, torch.jit.ScriptModule):
        model.treatment = LEFT
        if not (package or "").startswith(("keras.", "torchmetrics.")):
            say_of(module, "the tuning options leave {} alone: it is sharded or scripted")
    elif isinstance(module, WRAPPERS) or any(map(package_to_leave, modules)):
        model.treatment = OPENED
    weights = list(weights_of(module))
    is_float32 = not any(weight.dtype in (*HALVES, torch.float64) for weight in weights)
    model.weight_kind = (weights[0].dtype, is_float32)
    if any(weight.dtype in HALVES for weight in weights) and mixed_dtype():
        say_of(module, "--precision leaves {} alone: it has 16-bit weights of its own")
    has_own_layout = any(has_channels_innermost(weight) and weight.dim() == 4 for weight in weights)
    convolves = any(isinstance(part, CONVOLUTIONS) for part in modules[1:])
    model.has_convolutions = convolves and not has_own_layout
    model.hooks = [hooks for part in modules for hooks in hooks_of(part)]
    model.can_compile = compiling.is_worth_compiling(modules) and not model.has_failed_to_compile
    # Compiled code does not pass through call_inner().
    has_float32_part = any(
        isinstance(part, FLOAT32_LAYERS) or key_of(part) in FLOAT32_HEADS for part in modules
    )
    if model.can_compile and has_float32_part and precision.dtype_on(weights[0].device.type):
        model.can_compile = False
        if is_on("COMPILE"):
            compiling.say_uncompiled(module, "some of its layers must stay in float32")


def find_stores(module: "Any", options: Options, own: "set[int]") -> "Iterator[tuple[str, str]]":
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            tensors = [] if name in MODULE_FIELDS else tensors_in(value)
            if any(id(tensor) not in own and options.is_unusual(tensor) for tensor in tensors):
                yield path, name


def hand_over(
    module: "Any", model: Model, options: Options, result: "Any", given: "Any", own: "set[int]"
) -> "Any":
    """Makes the results ordinary, with those left in attributes and in the arguments."""
    if not (options.dtype or options.reorders):
        return result
    places = []
    for path, name in model.stores:
        with contextlib.suppress(AttributeError):  # the script has removed that part
            places.append((vars(module.get_submodule(path)), name))
    places = [(fields, name) for fields, name in places if name in fields]
    stored = [fields[name] for fields, name in places]
    holders = [value for value in given if not isinstance(value, (torch.Tensor, tuple))]
    result, stored, _ = options.make_ordinary((result, stored, holders), own)
    for (fields, name), value in zip(places, stored):
        fields[name] = value
    return result
