"""Gives every trial the same random numbers, and each of its processes different ones.

Each generator is seeded as its module is imported, so the script's own seed comes later and wins.
Keras draws its seeds from Python's generator.
"""

import os
import sys
import zlib

from . import trial_plan as plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_forks = [0]  # how many children each ancestor had forked, and then this process


def _count_fork() -> None:
    _forks[-1] += 1


os.register_at_fork(before=_count_fork, after_in_child=lambda: _forks.append(0))


def seed() -> int:
    processes = sys.modules.get("multiprocessing.process")
    name = processes.current_process().name if processes else "MainProcess"
    return zlib.crc32(f"{plan.launcher_rank()} {name} {_forks[:-1]}".encode()) >> 1


def seed_python(random: "Any") -> None:
    random.seed(seed())
    # Python itself gives a forked child a fresh seed.
    os.register_at_fork(after_in_child=lambda: random.seed(seed()))


def seed_numpy(numpy_random: "Any") -> None:
    from random import Random

    numpy_random.seed(seed())
    # Where default_rng(), RandomState() and SeedSequence() turn when they are given no seed.
    entropy = Random(f"numpy {seed()}")
    numpy_random.bit_generator.randbits = entropy.getrandbits
    os.register_at_fork(after_in_child=lambda: entropy.seed(f"numpy {seed()}"))


AFTER_IMPORT: "dict[str, Callable[[Any], None]]" = {
    "random": seed_python,
    "numpy.random": seed_numpy,
    "torch": lambda torch: torch.manual_seed(seed()),
    "tensorflow": lambda tf: tf.random.set_seed(seed()),
}
