"""The objects of the program's JSON, with attributes. Sizes are bytes; None means unknown."""

from __future__ import annotations

from types import SimpleNamespace


class Gpu(SimpleNamespace):
    """A card, or a MIG instance."""

    index: int  # as nvidia-smi shows it
    mig_index: int | None
    uuid: str
    name: str | None
    compute_capability: str | None
    mixed_dtype: str | None  # "bfloat16" or "float16"; None without tensor cores
    memory_total: int | None


class ProcessStatus(SimpleNamespace):
    """A process that uses a GPU."""

    pid: int
    user: str | None
    command: str | None
    memory: int | None
    seat: str | None  # None for one outside gpuseat


class SeatStatus(SimpleNamespace):
    """Somebody's seat on one GPU."""

    id: str
    parent: str | None
    pid: int
    pids: list[int]
    user: str
    command: str | None
    memory: int | None  # None for the whole GPU
    memory_used: int | None
    memory_peak: int | None
    cap: str
    activity: str | None
    seconds: float


class WaiterStatus(SimpleNamespace):
    """A request in the queue."""

    pid: int
    user: str
    command: str | None
    gpus: int
    memory: int | None
    seconds: float


class GpuStatus(Gpu):
    """A GPU, and who is on it."""

    memory_used: int | None
    memory_free: int | None
    utilisation: int | None
    usable: bool
    problem: str | None
    free: bool  # a whole seat could start here
    seats: list[SeatStatus]
    processes: list[ProcessStatus]
