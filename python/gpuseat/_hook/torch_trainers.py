"""Turns on bfloat16 in Trainer, accelerate and Lightning by their own switches.

Their float16 switches show scaled gradients to a script that was not written for them, so float16
is left to the wrapper around models, as is any case that these functions pass over.
"""

import contextlib
import functools
import inspect
import os

import torch

from .torch_precision import Process, dtype_on, leave_alone

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

SWITCH = "ACCELERATE_MIXED_PRECISION"
SHARDING_SWITCHES = ("ACCELERATE_USE_DEEPSPEED", "ACCELERATE_USE_FSDP")
SHARDING_STRATEGIES = ("DeepSpeed", "FSDP", "ModelParallel")


@contextlib.contextmanager
def accelerate_switch(is_on_cpu: bool, is_sharded: bool) -> "Iterator[None]":
    """Only while it is read, so that no child process takes it for the user's choice."""
    is_on_cpu = is_on_cpu or os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    is_sharded = is_sharded or any(name in os.environ for name in SHARDING_SWITCHES)
    is_free = SWITCH not in os.environ and not is_sharded
    device = "cpu" if is_on_cpu or not torch.cuda.is_available() else "cuda"
    if not is_free or dtype_on(device) != torch.bfloat16:
        yield
        return
    os.environ[SWITCH] = "bf16"
    try:
        yield
    finally:
        del os.environ[SWITCH]


def set_up_transformers(module: "Any") -> None:
    finish = module.TrainingArguments.__post_init__

    @functools.wraps(finish)
    def finish_with_switch(self: "Any") -> None:
        if self.fp16 or self.bf16 or SWITCH in os.environ:
            finish(self)
            return
        with accelerate_switch(self.use_cpu, bool(self.deepspeed or self.fsdp)):
            finish(self)
        if getattr(self, "mixed_precision", None) == "bf16":
            Process.has_trainer_autocast = True

    module.TrainingArguments.__post_init__ = finish_with_switch


def set_up_accelerate(module: "Any") -> None:
    accelerator = module.Accelerator
    initialise, prepare_model = accelerator.__init__, accelerator.prepare_model

    @functools.wraps(initialise)
    def initialise_with_switch(self: "Any", *args: "Any", **kwargs: "Any") -> None:
        given = inspect.signature(initialise).bind(self, *args, **kwargs).arguments
        is_first = not module.AcceleratorState._shared_state
        if given.get("mixed_precision") is not None or SWITCH in os.environ or not is_first:
            initialise(self, *args, **kwargs)
            return
        plugins = ("deepspeed_plugin", "deepspeed_plugins", "fsdp_plugin", "megatron_lm_plugin")
        with accelerate_switch(bool(given.get("cpu")), any(map(given.get, plugins))):
            initialise(self, *args, **kwargs)
        if self.mixed_precision == "bf16":
            Process.has_trainer_autocast = True

    @functools.wraps(prepare_model)
    def prepare_safely(self: "Any", model: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        # accelerate replaces forward() for good: the model could no longer fall back to float32,
        # keep 16-bit weights of its own, or be pickled. The wrapper around models does its work.
        is_ours = Process.has_trainer_autocast and self.mixed_precision == "bf16"
        before = self.native_amp
        self.native_amp = before and not is_ours
        try:
            return prepare_model(self, model, *args, **kwargs)
        finally:
            self.native_amp = before

    accelerator.__init__ = initialise_with_switch
    accelerator.prepare_model = prepare_safely


def set_up_lightning(module: "Any") -> None:
    connector = module._AcceleratorConnector
    initialise, make_plugin = connector.__init__, connector._check_and_init_precision

    @functools.wraps(initialise)
    def initialise_and_note(self: "Any", *args: "Any", **kwargs: "Any") -> None:
        given = inspect.signature(initialise).bind(self, *args, **kwargs).arguments
        self._gpuseat_has_chosen = given.get("precision") is not None
        initialise(self, *args, **kwargs)

    @functools.wraps(make_plugin)
    def make_mixed_plugin(self: "Any") -> "Any":
        if self._gpuseat_has_chosen or self._precision_plugin_flag is not None:
            leave_alone("the script gives Lightning a precision")
            return make_plugin(self)
        is_sharded = any(word in type(self.strategy).__name__ for word in SHARDING_STRATEGIES)
        if not is_sharded and dtype_on(str(self._accelerator_flag)) == torch.bfloat16:
            self._precision_flag = "bf16-mixed"
            Process.has_trainer_autocast = True
            allow_binary_cross_entropy()
        return make_plugin(self)

    connector.__init__ = initialise_and_note
    connector._check_and_init_precision = make_mixed_plugin


@functools.lru_cache(maxsize=None)  # noqa: UP033 (Python 3.8)
def allow_binary_cross_entropy() -> None:
    """Lightning's autocast covers the whole step, and on CUDA this loss refuses to run under it."""
    loss = torch.nn.functional.binary_cross_entropy

    @functools.wraps(loss)
    def loss_in_float32(input: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if not torch.is_autocast_enabled("cuda") or input.dtype != torch.float32:
            return loss(input, *args, **kwargs)
        with torch.autocast("cuda", enabled=False):
            return loss(input, *args, **kwargs)

    torch.nn.functional.binary_cross_entropy = loss_in_float32
