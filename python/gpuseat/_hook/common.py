"""What the program has asked of the hook, and how the hook speaks."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def notice(topic: str, text: str) -> None:
    """Once, and not again in the workers that this process starts."""
    said = os.environ.get("GPUSEAT_HOOK_SAID", "").split()
    if topic not in said and not os.environ.get("GPUSEAT_HOOK_QUIET") and sys.stderr is not None:
        os.environ["GPUSEAT_HOOK_SAID"] = " ".join(said + [topic])
        print("gpuseat: " + text, file=sys.stderr, flush=True)


def mixed_dtype() -> str:
    return os.environ.get("GPUSEAT_MIXED_DTYPE", "")


def wants_tf32() -> "bool | None":
    return {"tf32": True, "full": False}.get(os.environ.get("GPUSEAT_FLOAT32_MATH", ""))


def guarded(set_up: "Callable[[Any], None]") -> "Callable[[Any], None]":
    """A release that lacks a call, or another module of the same name, must still import."""

    def attempt(module: "Any") -> None:
        try:
            set_up(module)
        except (AttributeError, KeyError, RuntimeError, ValueError) as error:
            name = module.__name__
            notice(name + "-failed", f"cannot apply the tuning options to this {name}: {error!r}")

    return attempt
