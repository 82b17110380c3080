"""Keeps the gradients that a script can see as they would be without the options."""

import functools
import weakref

import torch

from .common import mixed_dtype
from .torch_precision import HALVES, Process, leave_alone
from .torch_scaling import SCALE, times
from .torch_values import is_custom_function, is_on, is_plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

IS_COPY = "gpuseat_copy"


def has_channels_innermost(tensor: "Any") -> bool:
    is_image = is_plain(tensor) and tensor.dim() >= 3
    return is_image and tensor.stride(1) == 1 and not tensor.is_contiguous()


def ordinary_copy(tensor: "Any", narrow_dtype: "Any", is_channels_last: bool) -> "Any":
    """The tensor in float32 and in the usual layout, if the options gave it another form."""
    dtype = torch.float32 if tensor.dtype == narrow_dtype else tensor.dtype
    is_reordered = is_channels_last and has_channels_innermost(tensor)
    if (dtype == tensor.dtype and not is_reordered) or isinstance(tensor, torch.nn.Parameter):
        return tensor
    layout = torch.contiguous_format if is_reordered else torch.preserve_format
    with torch.set_grad_enabled(tensor.requires_grad):
        copy = tensor.to(dtype, memory_format=layout, copy=True)
    if copy.grad_fn is not None:
        copy.grad_fn.metadata[IS_COPY] = True
    return copy


def original_of(tensor: "Any") -> "Any":
    """The model's other results depend on the original, so a copy's gradient is taken there."""
    node = getattr(tensor, "grad_fn", None)
    if node is None or node.name() != "ToCopyBackward0" or IS_COPY not in node.metadata:
        return None
    return torch.autograd.graph.GradientEdge(*node.next_functions[0])


def with_true_gradients(function: "Callable[..., Any]") -> "Callable[..., Any]":
    """For the script's code that runs inside a pass: it takes gradients, and may return some."""

    @functools.wraps(function)
    def call(*args: "Any") -> "Any":
        scale = SCALE.in_force
        if scale == 1:
            return function(*args)
        SCALE.in_force = 1.0
        try:
            return times(function(*times(args, 1 / scale)), scale)
        finally:
            SCALE.in_force = scale

    return call


def in_float32(hook: "Callable[[Any], Any]") -> "Callable[[Any], Any]":
    def call(gradient: "Any") -> "Any":
        if gradient is None:
            return hook(gradient)
        narrow_dtype = gradient.dtype if gradient.dtype in HALVES else None
        result = hook(ordinary_copy(gradient, narrow_dtype, is_on("CHANNELS_LAST")))
        return result if result is None else result.to(gradient.dtype)

    return call


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def is_scaling() -> bool:
    return Process.needs_scaling and not Process.has_own_scaler and bool(mixed_dtype())


def patch_engine() -> None:
    """Below backward() and autograd.grad(), so whatever wraps those sees the script's own loss."""
    run_engine = torch.autograd._engine_run_backward

    @functools.wraps(run_engine)
    def run(outputs: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        is_transformed = torch._C._are_functorch_transforms_active()
        if len(args) < 4 or is_transformed or torch.compiler.is_compiling():
            return run_engine(outputs, *args, **kwargs)
        gradients, keeps_graph, creates_graph, given, *rest = args
        accumulates = kwargs["accumulate_grad"]
        inputs = given if accumulates else tuple(original_of(each) or each for each in given)

        def engine(start: "Any" = gradients) -> "Any":
            results = run_engine(
                outputs, start, keeps_graph, creates_graph, inputs, *rest, **kwargs
            )
            return results if accumulates else tuple(map(like_input, results, given))

        if is_in_backward():
            is_scaled = accumulates and SCALE.in_force != 1
            return SCALE.run_nested(engine, outputs) if is_scaled else engine()
        if creates_graph:
            Process.has_second_derivatives = True
            leave_alone("the script takes second derivatives")
        Process.backward_passes += 1
        if is_scaling() and not creates_graph and not is_capturing():
            return SCALE.run(engine, outputs, gradients, given, accumulates)
        return engine()

    torch.autograd._engine_run_backward = run


def like_input(gradient: "Any", given: "Any") -> "Any":
    if gradient is None or not isinstance(given, torch.Tensor):
        return gradient
    is_reordered = is_on("CHANNELS_LAST") and has_channels_innermost(gradient)
    if is_reordered and given.is_contiguous():
        gradient = gradient.contiguous()
    return gradient.to(given.dtype)


def patch_tensor_hooks() -> None:
    register_hook, retain_grad = torch.Tensor.register_hook, torch.Tensor.retain_grad

    @functools.wraps(register_hook)
    def register_true_hook(self: "Any", hook: "Any") -> "Any":
        true_hook = with_true_gradients(hook)
        original = original_of(self)
        if original is None:
            is_ours = mixed_dtype() and not Process.is_left_alone and not self.is_leaf
            return register_hook(self, in_float32(true_hook) if is_ours else true_hook)

        def before_node(gradients: "Any") -> "Any":
            index = original.output_nr
            result = None if gradients[index] is None else in_float32(true_hook)(gradients[index])
            return None if result is None else (*gradients[:index], result, *gradients[index + 1 :])

        return original.node.register_prehook(before_node)

    @functools.wraps(retain_grad)
    def retain_true_grad(self: "Any") -> None:
        if original_of(self) is None:
            retain_grad(self)
            if not self.is_leaf:
                SCALE.retaining[self] = True
            return
        reference = weakref.ref(self)

        def keep(gradient: "Any") -> None:
            tensor = reference()
            if tensor is not None:
                tensor.grad = gradient + tensor.grad if kept else gradient.clone()
                kept.append(True)

        kept: list[bool] = []
        register_true_hook(self, keep)

    torch.Tensor.register_hook = register_true_hook
    torch.Tensor.retain_grad = retain_true_grad


def patch_module_hooks() -> None:
    module = torch.nn.Module
    hooks_of, pre_hooks_of = module._get_backward_hooks, module._get_backward_pre_hooks

    def wrapped(hooks: "list[Any]") -> "list[Any]":
        if torch.compiler.is_compiling():
            return hooks
        return [with_true_gradients(hook) for hook in hooks]

    module._get_backward_hooks = lambda self: tuple(map(wrapped, hooks_of(self)))
    module._get_backward_pre_hooks = lambda self: wrapped(pre_hooks_of(self))


def patch_custom_functions() -> None:
    """A backward that clips or rounds its gradient must not see the scale."""
    node_class = torch.autograd.function.BackwardCFunction
    apply = node_class.apply
    apply_to_true = with_true_gradients(apply)

    @functools.wraps(apply)
    def apply_unscaled(self: "Any", *gradients: "Any") -> "Any":
        if SCALE.in_force == 1 or not is_custom_function(self):
            return apply(self, *gradients)
        is_narrow = any(getattr(each, "dtype", None) == torch.float16 for each in gradients)
        return (apply if is_narrow else apply_to_true)(self, *gradients)

    node_class.apply = apply_unscaled


def watch_gradients() -> None:
    patch_engine()
    patch_tensor_hooks()
    patch_module_hooks()
    patch_custom_functions()
