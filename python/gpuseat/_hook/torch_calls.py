"""Applies precision, layout and compiling around the outermost call of a model."""

import contextlib
import functools
import threading
import weakref

import torch

from . import torch_compile as compiling
from . import torch_precision as precision
from .common import mixed_dtype, notice
from .torch_gradients import is_capturing, is_in_backward
from .torch_models import (
    CONVOLUTIONS,
    FLOAT32_HEADS,
    FLOAT32_LAYERS,
    LEFT,
    OPENED,
    WHOLE,
    Model,
    Options,
    find_stores,
    hand_over,
    hooks_of,
    key_of,
    model_of,
    say_of,
    survey,
    weights_of,
)
from .torch_precision import Process
from .torch_values import Snapshot, is_on, is_plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

nn = torch.nn
GLOBAL_HOOKS = [
    getattr(nn.modules.module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]
call_module = nn.Module.__call__


class Thread(threading.local):
    options: "Options | None" = None
    # How many autocast blocks were open when the running module was opened.
    nesting: "int | None" = None


THREAD = Thread()
# A checkpoint calls modules again during the backward pass, without their callers. These are the
# options under which each was last called, by its id; an outermost one has no entry.
CALLED_UNDER: "dict[int, Options]" = {}


def autocast_nesting() -> int:
    torch.autocast_increment_nesting()
    return int(torch.autocast_decrement_nesting())


def call_under(
    options: "Options | None", call: "Callable[..., Any]", /, *args: "Any", **kwargs: "Any"
) -> "Any":
    """With no options, the modules that the call reaches count as outermost."""
    before = THREAD.options, THREAD.nesting
    THREAD.options, THREAD.nesting = options, autocast_nesting()
    try:
        return call(*args, **kwargs)
    finally:
        THREAD.options, THREAD.nesting = before


def autocast(options: Options) -> "Any":
    if options.dtype is None:
        return contextlib.nullcontext()
    # A cached cast goes stale when a weight changes, and has no gradient if made under no_grad().
    return torch.autocast(options.device, options.dtype, cache_enabled=False)


def call_inner(module: "Any", options: Options, args: "Any", kwargs: "Any") -> "Any":
    """For a layer that the options do more to than pass through."""
    is_watched = any(hooks_of(module))
    is_narrow = options.dtype is not None and torch.is_autocast_enabled(options.device)
    keeps_float32 = isinstance(module, FLOAT32_LAYERS) or key_of(module) in FLOAT32_HEADS
    if (is_watched and options.reorders) or (is_narrow and (is_watched or keeps_float32)):
        args, kwargs = options.make_ordinary((args, kwargs))
        inside = Options() if keeps_float32 else None
        off = torch.autocast(options.device, enabled=False)
        with off if is_narrow else contextlib.nullcontext():
            return call_under(inside, call_module, module, *args, **kwargs)
    is_image = args and isinstance(args[0], torch.Tensor) and args[0].dim() == 4
    if options.reorders and isinstance(module, CONVOLUTIONS) and is_image and is_plain(args[0]):
        # The input's layout is enough to pick the kernel. Weights, and so checkpoints, keep theirs.
        args = (args[0].to(memory_format=torch.channels_last), *args[1:])
    return call_module(module, *args, **kwargs)


def is_being_traced() -> bool:
    modes = torch._C._TorchDispatchModeKey
    return bool(
        torch._C._get_tracing_state()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_dispatch_mode(modes.PROXY)
        or torch._C._get_dispatch_mode(modes.FAKE)
        or is_capturing()
    )


def call_outermost(module: "Any", args: "Any", kwargs: "Any") -> "Any":
    if not (mixed_dtype() or is_on("COMPILE") or is_on("CHANNELS_LAST")):
        return call_module(module, *args, **kwargs)
    is_replay = is_in_backward()
    if is_replay and id(module) in CALLED_UNDER:
        return call_under(CALLED_UNDER[id(module)], call, module, *args, **kwargs)
    CALLED_UNDER.pop(id(module), None)
    weight = next(weights_of(module), None)
    if weight is not None and not is_being_traced():
        return call_model(module, weight, is_replay, args, kwargs)
    with contextlib.ExitStack() as stack:
        for device in ("cpu", "cuda"):
            if is_trainer_autocast(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        return call_module(module, *args, **kwargs)


def is_trainer_autocast(device: str) -> bool:
    is_on_for_trainer = Process.has_trainer_autocast and torch.is_autocast_enabled(device)
    return is_on_for_trainer and torch.get_autocast_dtype(device) == torch.bfloat16


def call_model(module: "Any", weight: "Any", is_replay: bool, args: "Any", kwargs: "Any") -> "Any":
    device = weight.device.type
    if device not in ("cpu", "cuda"):
        return call_module(module, *args, **kwargs)
    if is_trainer_autocast(device):
        with torch.autocast(device, enabled=False):
            args, kwargs = Options(device, torch.bfloat16).make_ordinary((args, kwargs))
            return call_under(None, call_model, module, weight, is_replay, args, kwargs)
    if torch.is_autocast_enabled(device):
        precision.note_own_autocast(device)
    elif THREAD.nesting is not None and autocast_nesting() > THREAD.nesting:
        # The opened module has turned autocast off around this one.
        return call_under(Options(), call, module, *args, **kwargs)

    model = model_of(module)
    if is_replay:
        return replay(module, model.last_options, args, kwargs)
    model.last_options = None
    if model.new_head and Process.backward_passes >= model.new_head[1]:
        FLOAT32_HEADS.add(id(model.new_head[0]))
        weakref.finalize(model.new_head[0], FLOAT32_HEADS.discard, id(model.new_head[0]))
        model.new_head = model.weight_kind = None
    mode = (module.training, torch.is_grad_enabled())
    count = model.calls[mode] = model.calls.get(mode, 0) + 1
    # Calls 1, 2, 4, 8 and so on of each mode are checked thoroughly.
    is_checked = count & (count - 1) == 0
    if is_checked or model.weight_kind is None or model.weight_kind[0] != weight.dtype:
        survey(module, model)
    if model.treatment == LEFT:
        model.last_options = Options()
        return call_under(model.last_options, call_module, module, *args, **kwargs)

    keeps_float32 = isinstance(module, FLOAT32_LAYERS) or not model.weight_kind[1]
    dtype = None if keeps_float32 else precision.dtype_on(device)
    if is_checked and dtype and model.treatment == WHOLE and not model.is_unsafe:
        if precision.exceeds_exact_range((args, kwargs), dtype):
            model.is_unsafe = True
            say_of(module, "{} keeps float32 in its own code: its input is too large for 16 bits")
        elif precision.has_fine_feature((args, kwargs), dtype):
            model.is_unsafe = True
            say_of(module, "{} keeps float32 in its own code: its input is too fine for 16 bits")
    is_watched = any(hooks_of(module)) or any(GLOBAL_HOOKS)
    if any(GLOBAL_HOOKS):
        notice("torch-hooks", "the tuning options leave models alone while a global hook watches")
    if model.treatment == OPENED or model.is_unsafe or is_watched:
        if keeps_float32 and model.treatment == WHOLE:
            model.last_options = Options()
        return call_under(model.last_options, call_module, module, *args, **kwargs)

    options = Options(device, dtype, model.has_convolutions and is_on("CHANNELS_LAST"))
    # The first step runs eagerly, to show whether the script takes second derivatives.
    is_known = Process.backward_passes > model.first_pass or (count > 1 and not mode[1])
    compiles = is_on("COMPILE") and model.can_compile and is_known
    if compiles and any(model.hooks):
        compiling.say_uncompiled(module, "it has hooks")
        compiles = False
    # A checkpoint may replay this call, and must then get the same graph.
    compiles = compiles and not has_saved_tensor_hooks()
    compiles = compiles and compiling.can_compile_call((args, kwargs))
    model.last_options = options
    if not (compiles or options.dtype or options.reorders):
        return call_under(options, call_module, module, *args, **kwargs)
    if count == 1 and has_saved_tensor_hooks():
        rehearse(module, model, options, args, kwargs)
        return call_model(module, weight, is_replay, args, kwargs)
    return call_or_fall_back(module, model, options, compiles, is_checked, args, kwargs)


def replay(module: "Any", options: "Options | None", args: "Any", kwargs: "Any") -> "Any":
    """As the last call ran, whatever has been learnt since."""
    if options is None:
        return call_under(None, call_module, module, *args, **kwargs)
    with autocast(options):
        result = call_under(options, call_module, module, *args, **kwargs)
    return options.make_ordinary(result)


def rehearse(module: "Any", model: Model, options: Options, args: "Any", kwargs: "Any") -> None:
    """A checkpoint counts the tensors that are saved, so it must not see a call that fails."""
    snapshot = Snapshot((args, kwargs))
    snapshot.add_everything(list(module.modules()))
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved):
        call_or_fall_back(module, model, options, False, True, args, kwargs)
    snapshot.restore()


def has_saved_tensor_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def call_or_fall_back(
    module: "Any",
    model: Model,
    options: Options,
    compiles: bool,
    is_checked: bool,
    args: "Any",
    kwargs: "Any",
) -> "Any":
    snapshot = Snapshot((args, kwargs))
    if is_checked or (compiles and type(module) not in compiling.COMPILED):
        snapshot.add_everything(list(module.modules()))
    elif options.dtype == torch.float16:
        snapshot.add_small_buffers(list(module.modules()))
    try:
        result = call_whole(module, model, options, compiles, is_checked, args, kwargs)
        if is_checked:
            model.stores.update(find_stores(module, options, snapshot.tensor_ids))
        given = (*args, *kwargs.values())
        return hand_over(module, model, options, result, given, snapshot.tensor_ids)
    except torch.cuda.OutOfMemoryError:
        raise
    except Exception as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        reason = lines[0][:200]
    # Outside the handler, which keeps the failed call's tensors alive. If the script itself is at
    # fault, the last try raises its error, and nothing has been given up.
    snapshot.restore()
    if compiles:
        result = call_or_fall_back(module, model, options, False, True, args, kwargs)
        if not model.is_unsafe:
            model.can_compile, model.has_failed_to_compile = False, True
            compiling.say_uncompiled(module, reason)
        return result
    model.last_options = Options()
    result = call_under(model.last_options, call_module, module, *args, **kwargs)
    if options.dtype or options.reorders:
        model.is_unsafe = True
        kept = ["float32"] * bool(options.dtype) + ["the usual layout"] * options.reorders
        say_of(module, f"{{}} keeps {' and '.join(kept)} in its own code: {reason}")
    return result


def call_whole(
    module: "Any",
    model: Model,
    options: Options,
    compiles: bool,
    is_checked: bool,
    args: "Any",
    kwargs: "Any",
) -> "Any":
    first_node = torch._C._autograd._get_sequence_nr()
    # Only in a first call, and not around the script's compiled code, which would compile twice.
    watch = None
    is_first = model.calls[module.training, torch.is_grad_enabled()] == 1
    may_watch = is_first and options.dtype and not compiles
    if may_watch and not any(map(compiling.is_compiled_by_script, module.modules())):
        watch = precision.OperationWatch(options.dtype)
    with autocast(options), watch or contextlib.nullcontext():
        if compiles:
            result = call_under(options, compiling.call_compiled, module, args, kwargs)
        else:
            result = call_under(options, call_module, module, *args, **kwargs)
    last_layer, options.last_layer = options.last_layer, None
    if watch:
        watch.check(result)
    if options.dtype == torch.float16:
        if precision.has_overflowed(result):
            raise FloatingPointError("its results are not finite in float16")
        Process.needs_scaling = True
    if is_checked and options.dtype:
        if precision.has_unprepared_function(result, first_node):
            raise TypeError("it uses an autograd.Function that is not written for autocast")
        if last_layer is not None and precision.needs_float32_head(result, options.dtype):
            model.new_head = (last_layer, Process.backward_passes + torch.is_grad_enabled())
    return result


@functools.wraps(call_module)
def call(self: "Any", /, *args: "Any", **kwargs: "Any") -> "Any":
    if torch.compiler.is_compiling():
        return call_module(self, *args, **kwargs)
    options = THREAD.options
    if options is None:
        return call_outermost(self, args, kwargs)
    CALLED_UNDER[id(self)] = options
    if options.dtype and self._parameters and not self._modules:
        options.last_layer = self._forward_hooks
    is_special = (
        self._forward_hooks
        or self._forward_pre_hooks
        or self._backward_hooks
        or self._backward_pre_hooks
        or isinstance(self, FLOAT32_LAYERS)
        or (options.reorders and isinstance(self, CONVOLUTIONS))
        or id(self._forward_hooks) in FLOAT32_HEADS
    )
    if is_special:
        return call_inner(self, options, args, kwargs)
    return call_module(self, *args, **kwargs)


def watch_calls() -> None:
    # Fails here, before any patch, in a release that lacks one of these.
    for probe in (is_being_traced, is_in_backward, has_saved_tensor_hooks):
        probe()
    nn.Module.__call__ = call
    check_trace = torch.jit._trace._check_trace
    # It compares a trace, which is float32, with the model.
    torch.jit._trace._check_trace = functools.partial(call_under, Options(), check_trace)
