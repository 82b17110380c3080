"""Seeded models of how a job's peak memory follows its batch size."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass
from typing import Callable

MIB = 1 << 20
GIB = 1 << 30
PAGE = 2 * MIB
CONTEXT = 704 * MIB
Shape = Callable[[int], float]


@dataclass
class Curve:
    limit: int
    need: Callable[[int], int]  # a size fits if this is within the limit
    peak: Callable[[int], int]  # what the shim then sees

    def fits(self, size: int) -> bool:
        return self.need(size) <= self.limit

    def true_maximum(self) -> int:
        """By trying every size, since noise can make a larger one fit again."""
        best, size = 0, 1
        while size <= 2 * best + 1:
            best, size = size if self.fits(size) else best, size + 1
        return best


def round_up(amount: float, unit: int) -> int:
    return math.ceil(amount / unit) * unit


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


# Each adds to a job of `fixed` bytes that would fill the other `room` at about size `full`.
def linear(rng: random.Random, fixed: float, room: float, full: float) -> Shape:
    return lambda size: fixed + room * size / full


def stepped(rng: random.Random, fixed: float, room: float, full: float) -> Shape:
    """The batch is padded to a tile, or memory comes in chunks."""
    line = linear(rng, fixed, room, full)
    if rng.random() < 0.5:
        tile = rng.choice([tile for tile in (4, 8, 16, 32, 64) if tile <= full / 2])
        return lambda size: line(round_up(size, tile))
    chunk = rng.choice([32, 64, 128, 256, 512]) * MIB
    return lambda size: round_up(line(size), chunk)


def quadratic(rng: random.Random, fixed: float, room: float, full: float) -> Shape:
    share = rng.uniform(0.1, 0.9)
    return lambda size: fixed + room * (size / full) * (1 - share + share * size / full)


def workspace_jumps(rng: random.Random, fixed: float, room: float, full: float) -> Shape:
    """From one to three sizes on, a library takes another 1 to 10% of the room."""
    line = linear(rng, fixed, room, full)
    jumps = [
        (log_uniform(rng, 2, full), room * rng.uniform(0.01, 0.1)) for _ in range(rng.randint(1, 3))
    ]
    return lambda size: line(size) + sum(more for start, more in jumps if size >= start)


def noisy(rng: random.Random, fixed: float, room: float, full: float) -> Shape:
    """Each size is off by up to 1% of its peak."""
    line, salt = linear(rng, fixed, room, full), rng.getrandbits(32)
    return lambda size: line(size) * random.Random(salt + size).uniform(0.99, 1.01)


SHAPES = {
    "linear": linear,
    "stepped": stepped,
    "quadratic": quadratic,
    "workspace jumps": workspace_jumps,
    "noisy": noisy,
}


def make_curve(kind: str, seed: int) -> Curve:
    """On a card of 8 to 80 GiB, of which 2 to 50% is fixed; about 8 to 4096 samples fill it."""
    rng = random.Random(f"{kind} {seed}")
    limit = rng.choice([8, 12, 16, 24, 40, 48, 80]) * GIB
    fixed = CONTEXT + limit * rng.uniform(0.02, 0.5)
    shape = SHAPES[kind](rng, fixed, limit - fixed, log_uniform(rng, 8, 4096))

    def need(size: int) -> int:
        return round_up(shape(size), PAGE)

    return Curve(limit, need, need)


def behind_doubling(curve: Curve) -> Curve:
    """As TensorFlow and JAX take memory: twice as much each time, and at last all that is left."""

    def peak(size: int) -> int:
        return min(CONTEXT + (1 << (curve.need(size) - CONTEXT).bit_length()), curve.limit)

    return Curve(curve.limit, curve.need, peak)


def behind_cache(curve: Curve) -> Curve:
    """As PyTorch does: it keeps a quarter more than it needs, while there is room."""
    return Curve(curve.limit, curve.need, lambda size: min(curve.need(size) * 5 // 4, curve.limit))
