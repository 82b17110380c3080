"""A trial's steps, losses, waits and traits in PyTorch."""

import os
import sys

from . import trial_devices as devices
from . import trial_plan as plan
from .common import mixed_dtype
from .trial_plan import around
from .trial_steps import OPTIMIZER, counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def uncompiled(torch: "Any", function: "Callable[..., None]") -> "Callable[..., None]":
    """Inside a compiled function it must run at every step, and not only while that is traced."""
    is_traced = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None)
    if is_traced is None:
        return function
    untraced = torch._disable_dynamo(function)  # which costs more than the function does

    def call(*args: "Any") -> None:
        if is_traced():
            untraced(*args)
        else:
            function(*args)

    return call


def is_capturing() -> bool:
    """What a CUDA graph records does not run yet, and nothing may wait for it."""
    cuda = devices.torch_cuda()
    return bool(cuda and cuda.is_current_stream_capturing())


def scaler_class(torch: "Any") -> "Any":
    return getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler


def note_optimizer(torch: "Any", optimizer: "Any") -> None:
    from .torch_optimizer import is_fusable

    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    if is_fusable(optimizer):
        counter.traits.add("fusable_optimizer")
    if any(weight.dim() >= 4 for weight in weights):
        counter.traits.add("convolutions")
    if any(weight.dtype in (torch.float16, torch.bfloat16) for weight in weights):
        counter.traits.add("own_precision")


def count_steps(torch: "Any") -> None:
    is_uncounted = False
    noted: set[int] = set()

    def begin(*_: "Any") -> None:
        nonlocal is_uncounted
        is_uncounted = True

    def end(optimizer: "Any", *_: "Any") -> None:
        """An optimiser that wraps another, or calls its base class, ends more than once."""
        nonlocal is_uncounted
        if is_uncounted and not is_capturing():
            is_uncounted = False
            if plan.STEPS and id(optimizer) not in noted:
                noted.add(id(optimizer))
                note_optimizer(torch, optimizer)
            counter.step(OPTIMIZER, "torch", optimizer)

    begin_step, end_step = uncompiled(torch, begin), uncompiled(torch, end)
    hooks = sys.modules["torch.optim.optimizer"]
    hooks.register_optimizer_step_pre_hook(begin_step)
    hooks.register_optimizer_step_post_hook(end_step)

    # A step that is skipped for overflow has used its batch and its time all the same.
    @around(scaler_class(torch), "step")
    def step(call: "Any", scaler: "Any", optimizer: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        begin_step()
        result = call(scaler, optimizer, *args, **kwargs)
        end_step(optimizer)
        return result


def watch_losses(torch: "Any") -> None:
    """The loss is what backward() is called on, less a GradScaler's factor."""
    is_running = False  # backward() calls itself, and so does activation checkpointing
    factor = None

    def enter(loss: "Any") -> None:
        nonlocal is_running, factor
        if isinstance(loss, torch.Tensor) and loss.numel() == 1 and not is_capturing():
            counter.add_loss(loss if factor is None else loss.detach() / factor.to(loss.device))
        is_running, factor = True, None

    def leave() -> None:
        nonlocal is_running
        is_running = False

    enter_backward, leave_backward = uncompiled(torch, enter), uncompiled(torch, leave)

    def backward(call: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if is_running:
            return call(*args, **kwargs)
        enter_backward(args[0] if args else None)
        try:
            return call(*args, **kwargs)
        finally:
            leave_backward()

    around(torch.Tensor, "backward")(backward)
    around(torch.autograd, "backward")(backward)

    @around(scaler_class(torch), "scale")
    def scale(call: "Any", scaler: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        nonlocal factor
        scaled = call(scaler, *args, **kwargs)
        if not is_running and scaler.is_enabled():
            factor = scaler._scale
        return scaled


def watch_loaders(torch: "Any") -> None:
    loaders = torch.utils.data.dataloader

    @around(loaders.DataLoader, "__iter__")
    def start(call: "Any", loader: "Any") -> "Any":
        from .torch_loader import could_take_workers

        if could_take_workers(loader):
            counter.traits.add("loader")
        return counter.waiting(call, loader)

    around(loaders._BaseDataLoaderIter, "__next__")(counter.waiting)


def watch_traits(torch: "Any") -> None:
    # A frozen backbone's weights are not the optimiser's.
    @around(torch.nn.modules.conv._ConvNd, "reset_parameters")
    def reset(call: "Any", layer: "Any") -> "Any":
        counter.traits.add("convolutions")
        return call(layer)

    def set_autocast(call: "Any", *args: "Any") -> None:
        if args[-1]:
            counter.traits.add("own_precision")
        call(*args)

    def find_compiled() -> "set[str]":
        counts = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
        return {"own_compile"} if counts.get("stats", {}).get("unique_graphs") else set()

    if not mixed_dtype():
        around(torch, "set_autocast_enabled")(set_autocast)
    if not os.environ.get("GPUSEAT_HOOK_COMPILE"):
        counter.trait_finders.append(find_compiled)


def set_up_torch(torch: "Any") -> None:
    count_steps(torch)
    if plan.STEPS:
        watch_losses(torch)
        watch_loaders(torch)
        watch_traits(torch)


AFTER_IMPORT: "dict[str, Callable[[Any], None]]" = {"torch": set_up_torch}
