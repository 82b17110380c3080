"""What the GPU ids in a script mean inside a seat."""

from __future__ import annotations

from gpuseat._records import GpuStatus


def split_ids(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def find_in_seat(name: str, seat: list[GpuStatus]) -> GpuStatus | None:
    """A number is a position in the seat; anything else, the start of a UUID."""
    if name.isdecimal():
        return seat[int(name)] if int(name) < len(seat) else None
    matches = [gpu for gpu in seat if gpu.uuid.startswith(name)]
    return matches[0] if len(matches) == 1 else None
