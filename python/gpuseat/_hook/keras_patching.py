"""How the hook replaces Keras's methods, and tells its two generations apart."""

import functools
import inspect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def is_keras_2(keras: "Any") -> bool:
    return not hasattr(keras, "ops")


def patch(owner: "Any", name: str, replacement: "Callable[..., Any]") -> bool:
    """`replacement` gets the original as its first argument. False if it is in place already."""
    original = getattr(owner, name)
    # By name, as the other copy of this package has other functions.
    applied = getattr(original, "_gpuseat_patches", ())
    if replacement.__name__ in applied:
        return False

    @functools.wraps(original)
    def patched(*args: "Any", **kwargs: "Any") -> "Any":
        return replacement(original, *args, **kwargs)

    vars(patched).update(
        _gpuseat_patches=(*applied, replacement.__name__),
        __signature__=inspect.signature(original),  # Keras 2 looks in it for `training`
    )
    setattr(owner, name, hide_from_autograph(patched))
    return True


def hide_from_autograph(function: "Callable[..., Any]") -> "Callable[..., Any]":
    """TensorFlow would otherwise rewrite it, and all that it calls."""
    vars(function)["autograph_info__"] = None
    return function
