"""Acts around an optimiser's step: --fused-optimizer, and skipping a step that overflowed.

Both are undone when the step ends, so the script and its checkpoints see the optimiser it made.
"""

import sys
import weakref

import torch

from .common import notice
from .torch_gradients import is_scaling
from .torch_scaling import SCALE
from .torch_values import is_on, is_plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FUSED_DEVICES = {
    torch.optim.Adam: ("cpu", "cuda"),
    torch.optim.AdamW: ("cpu", "cuda"),
    torch.optim.SGD: ("cpu", "cuda"),
    torch.optim.Adagrad: ("cpu",),
}
# For each optimiser in a step: the groups that were fused, and the gradients that were hidden.
CHANGES: "weakref.WeakKeyDictionary[Any, tuple[list[Any], list[Any]]]" = weakref.WeakKeyDictionary()


def has_chosen(group: "Any") -> bool:
    is_special = group.get("capturable") or group.get("differentiable")
    return bool(is_special) or group.get("fused") is not None or group.get("foreach") is not None


def can_fuse(optimizer: "Any", group: "Any") -> bool:
    devices = FUSED_DEVICES.get(type(optimizer), ())
    settings = (group.get("lr"), *group.get("betas", ()))
    if not devices or "fused" not in group or has_chosen(group):
        return False
    if any(isinstance(setting, torch.Tensor) for setting in settings):
        return False
    have_momentum = set()
    for weight in group["params"]:
        is_float = weight.dtype in (torch.float32, torch.float64)
        if not (is_float and is_plain(weight) and weight.device.type in devices):
            return False
        if weight.grad is None:
            continue
        state = optimizer.state.get(weight, {})
        have_momentum.add(state.get("momentum_buffer") is not None)
        # The kernels walk all of a weight's tensors as one flat array.
        if not (weight.is_contiguous() or is_channels_last(weight)):
            return False
        for tensor in (weight.grad, *(value for key, value in state.items() if key != "step")):
            if isinstance(tensor, torch.Tensor) and not is_laid_out_like(tensor, weight):
                return False
    # Fused SGD starts the momentum of all weights in the same step.
    return len(have_momentum) < 2


def is_channels_last(weight: "Any") -> bool:
    return bool(weight.dim() == 4 and weight.is_contiguous(memory_format=torch.channels_last))


def is_laid_out_like(tensor: "Any", weight: "Any") -> bool:
    is_alike = tensor.layout == torch.strided and tensor.dtype == weight.dtype
    return bool(is_alike and tensor.device == weight.device and tensor.stride() == weight.stride())


def is_fusable(optimizer: "Any") -> bool:
    """Whether --fused-optimizer would change this optimiser's step."""
    is_fused_now = optimizer in CHANGES and bool(CHANGES[optimizer][0])
    return is_fused_now or any(can_fuse(optimizer, group) for group in optimizer.param_groups)


def fuse(optimizer: "Any") -> "list[Any]":
    groups = [group for group in optimizer.param_groups if can_fuse(optimizer, group)]
    for group in groups:
        group["fused"] = True
        for weight in group["params"]:
            # An unfused step, or a loaded state, has left the count on the CPU.
            state = optimizer.state.get(weight, {})
            if "step" in state and state["step"].device != weight.device:
                state["step"] = state["step"].to(weight.device, torch.float32)
    if not groups and not any(map(has_chosen, optimizer.param_groups)):
        name = type(optimizer).__name__
        text = f"--fused-optimizer leaves {name} alone: it has no fused form for these weights"
        notice("torch-fused-" + name, text)
    return groups


def prepare(optimizer: "Any") -> None:
    """Once the gradients exist. An optimiser passes over a weight that has none."""
    undo(optimizer)
    hidden = []
    if is_scaling():
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        if SCALE.must_skip(weights):
            hidden = [(weight, weight.grad) for weight in weights if weight.grad is not None]
    for weight, _ in hidden:
        weight.grad = None
    CHANGES[optimizer] = (fuse(optimizer) if is_on("FUSED_OPTIMIZER") else [], hidden)


def undo(optimizer: "Any") -> None:
    groups, hidden = CHANGES.pop(optimizer, ((), ()))
    for group in groups:
        group["fused"] = None
    for weight, gradient in hidden:
        if weight.grad is None:
            weight.grad = gradient


def before_step(optimizer: "Any", args: "Any", kwargs: "Any") -> "Any":
    if torch.compiler.is_compiling() or not (is_scaling() or is_on("FUSED_OPTIMIZER")):
        return None
    closure = args[1] if len(args) > 1 else kwargs.get("closure")
    if not callable(closure):
        prepare(optimizer)
        return None

    def closure_then_prepare(*given: "Any", **named: "Any") -> "Any":
        undo(optimizer)
        loss = closure(*given, **named)
        prepare(optimizer)
        return loss

    if len(args) > 1:
        return (args[0], closure_then_prepare, *args[2:]), kwargs
    return args, {**kwargs, "closure": closure_then_prepare}


def after_step(optimizer: "Any", args: "Any", kwargs: "Any") -> None:
    if not torch.compiler.is_compiling():
        undo(optimizer)


def watch_steps() -> None:
    hooks: Any = sys.modules["torch.optim.optimizer"]
    hooks.register_optimizer_step_pre_hook(before_step)
    hooks.register_optimizer_step_post_hook(after_step)
