"""What `batch` or `tune` has asked of this process, and the tool that a trial's patches share."""

import functools
import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_plan = json.loads(os.environ["GPUSEAT_TRIAL_PLAN"])

SCRATCH = os.environ["GPUSEAT_TRIAL_DIR"]
STEPS: int = _plan["steps"]  # 0: the script runs to its end
WARM_UP: int = _plan["warm_up"]
LEAST_SECONDS: float = _plan["least_seconds"]
MOST_SECONDS: float = _plan["most_seconds"]
IS_SEEDED: bool = _plan["seeded"]
IS_HARMLESS: bool = _plan["harmless"]


def launcher_rank() -> int:
    values = (os.environ.get(name, "") for name in _plan["rank_variables"])
    return next((int(value) for value in values if value.isdecimal()), 0)


def around(owner: "Any", name: str) -> "Callable[[Callable[..., Any]], None]":
    """Replaces a function or method with the decorated one, which gets the original first."""

    def install(replacement: "Callable[..., Any]") -> None:
        original = getattr(owner, name)

        @functools.wraps(original, updated=() if isinstance(original, type) else ("__dict__",))
        def call(*args: "Any", **kwargs: "Any") -> "Any":
            return replacement(original, *args, **kwargs)

        vars(call)["autograph_info__"] = None  # or a tf.function would rewrite it
        is_static = isinstance(getattr(owner, "__dict__", {}).get(name), staticmethod)
        setattr(owner, name, staticmethod(call) if is_static else call)

    return install
