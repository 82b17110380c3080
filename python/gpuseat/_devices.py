"""The GPUs that this process is shown, and what the framework modules share in choosing them."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Sequence

from gpuseat import _cuda
from gpuseat._errors import NoGpuError, RequestError, TooLateError
from gpuseat._records import GpuStatus
from gpuseat._seat import set_variable
from gpuseat._status import status

MASK = "CUDA_VISIBLE_DEVICES"

_last_narrowing: tuple[str, str] | None = None


def machine_gpus() -> list[GpuStatus]:
    try:
        return status().gpus
    except NoGpuError:
        return []


def shown_gpus() -> list[GpuStatus]:
    """Those in the mask, in CUDA's order."""
    known = {_cuda.key_of(gpu.uuid): gpu for gpu in machine_gpus() if gpu.uuid}
    return [known[key] for key, _ in _cuda.devices() if key in known]


def seat_gpus() -> list[GpuStatus]:
    """Those of the seat that this process runs in, in its order; none outside a live seat."""
    seat = os.environ.get("GPUSEAT_SEAT")
    if not seat:
        return []
    seated = {gpu.uuid: gpu for gpu in machine_gpus() if any(s.id == seat for s in gpu.seats)}
    return [
        seated[uuid] for uuid in os.environ.get("GPUSEAT_UUIDS", "").split(",") if uuid in seated
    ]


def free_memory(gpu: GpuStatus) -> int:
    """In a slice, no more than is left of it."""
    free = gpu.memory_free or 0
    for seat in gpu.seats:
        if seat.id == os.environ.get("GPUSEAT_SEAT") and seat.memory:
            free = min(free, max(seat.memory - (seat.memory_used or 0), 0))
    return free


def positions(indices: int | Sequence[int], count: int, name: str = "indices") -> list[int]:
    """Checks indices into `count` GPUs. A negative one counts from the end."""
    found: list[int] = []
    for index in indices if isinstance(indices, (list, tuple, range)) else [indices]:
        if isinstance(index, bool) or not hasattr(index, "__index__"):
            raise TypeError(f"{name} must be a whole number or a list of them, not {indices!r}")
        position = operator.index(index)
        if not -count <= position < count:
            there = "is 1 GPU" if count == 1 else f"are {count} GPUs"
            raise IndexError(f"{name}: {position} is out of range, as there {there}")
        if position % count in found:
            raise RequestError(f"{name}: GPU {position % count} is named twice; name each once")
        found.append(position % count)
    return found


def positive(name: str, value: object, kinds: type | tuple[type, ...] = int) -> None:
    if isinstance(value, bool) or not (isinstance(value, kinds) or hasattr(value, "__index__")):
        raise TypeError(f"{name} must be a {'whole ' * (kinds is int)}number, not {value!r}")
    if not 1 <= value < math.inf:  # type: ignore[operator]
        raise RequestError(f"{name} must be at least 1, not {value!r}")


def too_late(what: str, starter: str) -> TooLateError:
    return TooLateError(
        f"cannot {what}: {starter} has already started; do it earlier, before anything uses a GPU "
        "(in Jupyter, restart the kernel first)"
    )


def narrow_mask(indices: int | Sequence[int]) -> None:
    """For frameworks that have no list of visible devices of their own."""
    global _last_narrowing
    if _last_narrowing == (repr(indices), os.environ.get(MASK)):
        return  # the same cell again, whose indices count the GPUs as they were before it
    count = len(_cuda.devices())
    chosen = positions(indices, count)
    if not _cuda.has_started():
        names = os.environ[MASK].split(",") if MASK in os.environ else list(map(str, range(count)))
        set_variable(MASK, ",".join(names[position].strip() for position in chosen) or "-1")
        _last_narrowing = (repr(indices), os.environ[MASK])
    elif chosen != list(range(count)):
        raise too_late("change the visible GPUs", "CUDA")


def half_precision(gpus: Sequence[GpuStatus]) -> str:
    """The name of the smallest floating-point type that all these GPUs are fast with."""
    types = {gpu.mixed_dtype for gpu in gpus}
    if not types or None in types:
        return "float32"
    return "float16" if "float16" in types else "bfloat16"


def shown_precision() -> str:
    return half_precision(shown_gpus())


def print_summary(available: int, devices: Sequence[tuple[str, dict[str, object]]]) -> None:
    print(f"GPUs: {available}/{len(devices)} available" if devices else "GPUs: None detected.")
    for name, facts in devices:
        print(f"  Device: {name}")
        for fact, value in facts.items():
            print(f"{fact:>18}: {value}")
