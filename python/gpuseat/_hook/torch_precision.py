"""Decides where PyTorch computes in 16 bits: the script's own choices, and what is unsafe."""

import functools
import os
import weakref

import torch

from .common import mixed_dtype, notice
from .torch_values import graph_nodes, is_custom_function, is_plain, tensors_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HALVES = (torch.float16, torch.bfloat16)
# Whole numbers are exact up to here.
EXACT_LIMIT = {torch.bfloat16: 256, torch.float16: 2048}
# Attention masks hold this or less in place of minus infinity.
MASK_VALUE = -1e4
# A feature whose values spread over fewer steps of the type than this has lost its meaning.
LEAST_STEPS = 2
LEAST_ROWS = 8
# In radians.
COARSEST_ANGLE_STEP = 1 / 8


class Process:
    """What has been learnt about the whole script."""

    is_left_alone = False
    has_own_scaler = False
    needs_scaling = False
    # A trainer's own switch is on at gpuseat's request, so its autocast is not the script's.
    has_trainer_autocast = False
    has_second_derivatives = False
    backward_passes = 0


def dtype_on(device_type: str) -> "Any":
    """The 16-bit type for models on this kind of device, or None."""
    is_forced = device_type == "cpu" and os.environ.get("GPUSEAT_MIXED_ANYWHERE")
    if not mixed_dtype() or Process.is_left_alone or not (device_type == "cuda" or is_forced):
        return None
    return getattr(torch, mixed_dtype())


def leave_alone(why: str) -> None:
    if mixed_dtype() and not Process.is_left_alone:
        Process.is_left_alone = True
        notice("torch-precision", f"--precision leaves PyTorch's types alone from here on: {why}")


def note_own_autocast(device_type: str) -> None:
    leave_alone("the script uses autocast itself")
    # A script that was told bfloat16 has no scaler, yet autocast's default on CUDA is float16.
    if mixed_dtype() and torch.get_autocast_dtype(device_type) == torch.float16:
        Process.needs_scaling = True


def exceeds_exact_range(value: "Any", dtype: "Any") -> bool:
    """Years, ids and prices lose the digits that tell them apart."""
    for tensor in tensors_in(value):
        if is_plain(tensor) and tensor.is_floating_point() and tensor.numel():
            low, high = (float(end) for end in torch.aminmax(tensor.detach()))
            is_mask = low <= MASK_VALUE and high in (0, low)
            if not is_mask and EXACT_LIMIT[dtype] < max(-low, high) < float("inf"):
                return True
    return False


def has_fine_feature(value: "Any", dtype: "Any") -> bool:
    """Whether a column varies only in digits that the type lacks, as a city's latitudes do."""
    for tensor in tensors_in(value):
        is_table = is_plain(tensor) and tensor.dtype == torch.float32 and tensor.dim() in (2, 3)
        if is_table and tensor.numel() and len(tensor) >= LEAST_ROWS:
            low, high = torch.aminmax(tensor.detach().flatten(0, -2), dim=0)
            step = torch.maximum(-low, high) * torch.finfo(dtype).eps
            # Less than this is float32's own rounding of a constant.
            varies = high - low > high.abs() * 1e-5
            if (varies & (high - low < LEAST_STEPS * step)).any():
                return True
    return False


class OperationWatch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sees a call's operations, for those that 16 bits spoil without an error."""

    def __init__(self, dtype: "Any") -> None:
        super().__init__()
        self._dtype = dtype
        self._has_coarse_angle = False
        self._softmaxes: list[weakref.ref[Any]] = []

    def __torch_function__(
        self, function: "Any", types: "Any", args: "Any" = (), kwargs: "Any" = None
    ) -> "Any":
        result = function(*args, **(kwargs or {}))
        if torch.compiler.is_compiling() or not is_plain(result) or result.dtype != self._dtype:
            return result
        name = getattr(function, "__name__", "")
        if name == "softmax":  # only the CPU's autocast leaves it in 16 bits
            self._softmaxes.append(weakref.ref(result))
        is_readable = args and result.numel() and not torch._C._are_functorch_transforms_active()
        if name in ("sin", "cos") and is_readable:
            step = float(args[0].detach().abs().max()) * torch.finfo(self._dtype).eps
            self._has_coarse_angle |= step > COARSEST_ANGLE_STEP
        return result

    def check(self, result: "Any") -> None:
        if self._has_coarse_angle:
            raise FloatingPointError("it takes the sine of angles that 16 bits round too far")
        softmaxes = {id(made) for reference in self._softmaxes if (made := reference()) is not None}
        if any({id(tensor), id(tensor._base)} & softmaxes for tensor in tensors_in(result)):
            raise FloatingPointError("its probabilities would not sum to 1")


def has_overflowed(result: "Any") -> bool:
    """Minus infinity does not count: it is how logits are masked."""
    peaks = [
        tensor.detach().max()
        for tensor in tensors_in(result)
        if is_plain(tensor) and tensor.is_floating_point() and tensor.numel()
    ]
    return not all(float(peak) < float("inf") for peak in peaks)


def has_unprepared_function(result: "Any", since: int) -> bool:
    """Its backward would meet mixed types, when it is too late to try again."""
    nodes = graph_nodes([tensor.grad_fn for tensor in tensors_in(result)], since)
    return any(
        is_custom_function(node) and not hasattr(node, "_fwd_used_autocast") for node in nodes
    )


def needs_float32_head(result: "Any", dtype: "Any") -> bool:
    """A 16-bit sigmoid or tanh rounds to 1, where it has no gradient. Large results lose digits."""
    narrow = [tensor for tensor in tensors_in(result) if tensor.dtype == dtype]
    for tensor in narrow:
        node = tensor.grad_fn
        while node is not None and node.name().startswith(("View", "Squeeze", "Reshape", "Select")):
            node = node.next_functions[0][0]
        if node is not None and node.name().startswith(("Sigmoid", "Tanh")):
            return True
    return exceeds_exact_range([tensor for tensor in narrow if tensor.dim() <= 2], dtype)


def watch_scalers() -> None:
    scaler = torch.cuda.amp.GradScaler
    scaler = getattr(torch.amp, "GradScaler", scaler)
    initialise = scaler.__init__

    @functools.wraps(initialise)
    def initialise_and_note(self: "Any", *args: "Any", **kwargs: "Any") -> None:
        initialise(self, *args, **kwargs)
        if self.is_enabled():
            Process.has_own_scaler = True
            leave_alone("the script has a GradScaler of its own")
        elif mixed_dtype() == "bfloat16" and not Process.has_own_scaler:
            # A script that reads GPUSEAT_MIXED_DTYPE turns its scaler off for bfloat16, and
            # counts on an autocast without a type to take that one.
            if hasattr(torch, "set_autocast_dtype"):
                torch.set_autocast_dtype("cuda", torch.bfloat16)
            else:
                torch.set_autocast_gpu_dtype(torch.bfloat16)

    scaler.__init__ = initialise_and_note


def widen_for_numpy() -> None:
    """For tensors that leave a model by a way that nothing watches, such as a global list."""
    to_numpy = torch.Tensor.numpy

    @functools.wraps(to_numpy)
    def numpy(self: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        # NumPy has no bfloat16, so no script can count on the unpatched call.
        if self.dtype == torch.bfloat16 and mixed_dtype():
            self = self.float()
        return to_numpy(self, *args, **kwargs)

    torch.Tensor.numpy = numpy
