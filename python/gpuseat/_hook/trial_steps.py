"""Counts a trial's training steps, reports them in steps-PID.json, and stops when it has enough."""

import atexit
import contextlib
import json
import math
import os
import sys
import time
from _thread import get_ident

from . import trial_devices as devices
from . import trial_plan as plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, NoReturn

    # A loss as a weighted sum of values that may still be on their way from the GPU.
    Terms = list[tuple[float, Any]]

# Where steps are seen. Once one of these is heard from, those before it no longer count.
OPTIMIZER, KERAS_MODEL, SCRIPT = range(3)

FEWEST_TIMED_STEPS = 8
SECONDS_BETWEEN_REPORTS = 0.5
# Of several optimisers or models one is followed, until another takes this many steps without it.
MOST_STEPS_OF_ANOTHER = 12


def kept(loss: "Any") -> "Any":
    """What to hold of a loss: not its graph, and nothing that waits for the GPU."""
    if not hasattr(loss, "detach"):
        return loss
    loss = loss.detach()
    # The script may change it in place, and a CUDA graph's next replay will.
    return loss.item() if loss.is_cpu and loss.numel() == 1 else loss.clone()


def as_number(value: "Any") -> float:
    """The mean, if there is a value for each sample or device."""
    if not hasattr(value, "mean") and hasattr(value, "numpy"):
        value = value.numpy()
    return float(value.mean() if getattr(value, "shape", ()) else value)


def framework_of(loss: "Any") -> str:
    package = type(loss).__module__.partition(".")[0]
    if package == "jaxlib" or (package != "tensorflow" and devices.jax_has_started()):
        return "jax"
    names = ("keras",) if package == "tensorflow" else ("torch", "keras")
    return next((name for name in names if name in sys.modules), "")


def current_rank() -> int:
    """A launcher's, or else that of a process which the script has spawned itself."""
    group = getattr(sys.modules.get("torch"), "distributed", None)
    if "LOCAL_RANK" not in os.environ and group and group.is_available() and group.is_initialized():
        return int(group.get_rank())
    return plan.launcher_rank()


def wait_to_be_ended(announce: "Callable[[], None]") -> "NoReturn":
    """Nothing more of the script may run: its handlers and `finally` blocks save checkpoints."""
    import signal

    with contextlib.suppress(ValueError):  # not the main thread
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
    announce()
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(3600)


class StepCounter:
    def __init__(self) -> None:
        self.traits: set[str] = set()
        self.trait_finders: list[Callable[[], set[str]]] = []  # asked for the last report
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._start = time.perf_counter()
        self._source = OPTIMIZER
        self._framework = ""
        self._rank = 0
        self._pending: Terms = []  # since any optimiser's last step
        self._unclaimed: Terms = []  # for a gpuseat.step() that names no loss
        self._waited: dict[int, float] = {}  # by thread: one that fetches ahead holds nothing up
        self._waiting: set[int] = set()
        self._memory: dict[str, list[int]] = {}
        self._has_reported_last = False
        self._forget_steps()

    def _forget_steps(self) -> None:
        self._steps = 0
        self._times: list[float] = []
        self._waits: list[float] = []
        self._losses: list[Terms] = []
        self._followed: int | None = None
        self._others: dict[int, int] = {}
        self._next_report = 0.0

    def listen_to(self, source: int) -> None:
        if source > self._source:
            self._source = source
            self._forget_steps()

    def add_loss(self, loss: "Any") -> None:
        """For the next step. Gradients that are accumulated add their losses up."""
        if len(self._pending) < 1024:  # a script may never take a step
            self._pending.append((1.0, kept(loss)))

    def waiting(self, fetch: "Callable[..., Any]", *args: "Any") -> "Any":
        """Calls `fetch`, and counts the time as a wait for data."""
        thread = get_ident()
        if thread in self._waiting:
            return fetch(*args)
        self._waiting.add(thread)
        start = time.perf_counter()
        try:
            return fetch(*args)
        finally:
            self._waited[thread] = self._waited.get(thread, 0.0) + time.perf_counter() - start
            self._waiting.discard(thread)

    def script_step(self, loss: "Any") -> None:
        if self._source != SCRIPT:
            self._framework = self._framework or framework_of(loss)
        terms = self._pending or self._unclaimed if loss is None else [(1.0, kept(loss))]
        self.step(SCRIPT, self._framework, self, terms)
        self._unclaimed = []

    def step(self, source: int, framework: str, taker: object, loss: "Terms | None" = None) -> None:
        """`taker` is the optimiser or model. This may never return."""
        self.listen_to(source)
        terms, self._pending = self._pending if loss is None else loss, []
        self._unclaimed = terms
        if source < self._source or not self._follows(id(taker)):
            return
        self._framework = framework
        self._steps += 1
        if self._steps == 1:
            self._rank = current_rank()
            self.report_at_exit()
        if plan.STEPS:
            self._measure(terms)
        # The first step may take minutes, so the program hears of each early one at once.
        if self._steps <= 3 or time.perf_counter() >= self._next_report:
            self._write({})

    def _follows(self, taker: int) -> bool:
        if self._followed not in (None, taker):
            self._others[taker] = self._others.get(taker, 0) + 1
            if self._others[taker] < MOST_STEPS_OF_ANOTHER:
                return False
        self._followed = taker
        self._others.clear()
        return True

    def _measure(self, loss: "Terms") -> None:
        self._losses.append(loss)
        if get_ident() in self._waited:
            self._waits += [0.0] * (self._steps - 1 - len(self._waits))
            self._waits.append(self._waited[get_ident()])
            self._waited[get_ident()] = 0.0
        is_last = self._has_enough()
        if is_last or self._steps == plan.WARM_UP:
            devices.wait_for_gpus()
            self._read(self._losses[-1:])
        self._times.append(time.perf_counter() - self._start)
        if is_last:
            wait_to_be_ended(lambda: self._write_last(is_stopped=True))
        if self._steps == 1:
            devices.restart_peaks()

    def _has_enough(self) -> bool:
        # Clocks differ, and a rank that stopped a step sooner would leave rank 0 waiting for it.
        if self._rank != 0 or self._steps <= plan.WARM_UP:
            return self._steps >= plan.STEPS and not plan.LEAST_SECONDS
        timed = time.perf_counter() - self._start
        timed -= self._times[plan.WARM_UP - 1] if plan.WARM_UP else 0.0
        if self._steps >= plan.STEPS and timed >= plan.LEAST_SECONDS:
            return True
        may_cut_short = self._steps >= max(FEWEST_TIMED_STEPS, plan.WARM_UP + 3)
        return may_cut_short and timed >= plan.MOST_SECONDS

    @staticmethod
    def _read(losses: "list[Terms]") -> "list[float | None]":
        """Empty unless every step has a loss that is a number."""
        if not all(losses):
            return []
        try:
            sums = [sum(weight * as_number(value) for weight, value in terms) for terms in losses]
        except Exception:  # it can be whatever the script passed
            return []
        return [loss if math.isfinite(loss) else None for loss in sums]

    def report_at_exit(self) -> None:
        atexit.register(self._exit)
        # A process that multiprocessing has forked runs only these.
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, self._exit, exitpriority=0)

    def _exit(self) -> None:
        if not self._has_reported_last and (self._steps or devices.gpu_memory()):
            self._write_last(is_stopped=False)

    def _write_last(self, is_stopped: bool) -> None:
        import resource

        self._has_reported_last = True
        traits = self.traits.union(*(find() for find in self.trait_finders))
        self._write(
            {
                "final": True,
                "stopped": is_stopped,
                "framework": self._framework,
                "times": self._times,
                "waits": self._waits,
                "losses": self._read(self._losses),
                "traits": sorted(traits | ({"gpu"} if devices.gpu_memory() else set())),
                "host_peak": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
            }
        )

    def _write(self, fields: "dict[str, Any]") -> None:
        # With no plan, --trial-time may end the process before its last report.
        if fields or not plan.STEPS:
            for name, now in devices.gpu_memory().items():  # the script may reset its peaks
                self._memory[name] = list(map(max, now, self._memory.get(name, now)))
        text = json.dumps({"rank": self._rank, "steps": self._steps, **self._memory, **fields})
        path = f"{plan.SCRATCH}/steps-{os.getpid()}"
        with contextlib.suppress(OSError):  # the trial is over, or this is another host
            with open(path, "w") as file:
                file.write(text)
            os.replace(path, path + ".json")
        self._next_report = time.perf_counter() + SECONDS_BETWEEN_REPORTS


counter = StepCounter()
