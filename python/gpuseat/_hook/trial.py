"""Makes this process part of a trial: a short run of the user's command by `batch` or `tune`."""

import os
import sys

from . import trial_plan as plan
from .common import notice
from .trial_steps import counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Hook = Callable[[Any], None]


def in_turn(hooks: "list[Hook]") -> "Hook":
    def call(module: "Any") -> None:
        for hook in hooks:
            try:
                hook(module)
            except (AttributeError, KeyError) as error:
                # A release that lacks a call, or another module of the same name, must import.
                name = module.__name__
                notice(name + "-trial", f"cannot prepare this {name} for a trial: {error!r}")

    return call


def start() -> "dict[str, Hook]":
    """Returns what must run just after each module is imported."""
    from . import keras_trial, torch_trial

    # Registered later than a framework's own clean-up, the last report comes before it.
    reports = dict.fromkeys(("torch", "tensorflow", "jax"), lambda _: counter.report_at_exit())
    tables: list[dict[str, Hook]] = [reports, torch_trial.AFTER_IMPORT, keras_trial.AFTER_IMPORT]
    if plan.IS_SEEDED:
        from . import trial_seeds

        tables.append(trial_seeds.AFTER_IMPORT)
    if plan.IS_HARMLESS:
        from . import trial_files, trial_savers, trial_trackers

        trial_files.install()
        os.environ.update(trial_trackers.VARIABLES)
        tables += [trial_savers.AFTER_IMPORT, trial_trackers.AFTER_IMPORT]
    names = {name for table in tables for name in table}
    hooks = {name: in_turn([table[name] for table in tables if name in table]) for name in names}
    for name in names & set(sys.modules):  # a .pth file has imported it
        hooks.pop(name)(sys.modules[name])
    return hooks
