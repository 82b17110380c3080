"""Lets a training loop mark its own steps for `gpuseat tune` and `gpuseat batch`."""

from __future__ import annotations

import os
import sys
from importlib import import_module

_IS_TRIAL = "GPUSEAT_TRIAL_PLAN" in os.environ and "GPUSEAT_TRIAL_DIR" in os.environ


def step(loss: object = None) -> None:
    """Call it after each training step, outside any compiled function.

    Outside a trial it does nothing. In one, these calls are counted in place of the steps that
    gpuseat sees by itself, and the last of them does not return. `loss` is a number, or any
    framework's array; it is not read until the trial ends.
    """
    if _IS_TRIAL:
        # The start-up hook has its own copy of the package, and with it the process's counter.
        steps = sys.modules.get("_gpuseat_hook.trial_steps")
        (steps or import_module("gpuseat._hook.trial_steps")).counter.script_step(loss)
