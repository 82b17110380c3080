"""The batch search beside two textbook ones, on modelled curves, and then with real frameworks."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from batch_curves import SHAPES, Curve, behind_cache, behind_doubling, make_curve
from machine import Machine, report

REPOSITORY = Path(__file__).resolve().parent.parent
sys.path += [str(REPOSITORY / "python"), str(REPOSITORY / "checks")]

from batch_check import Trainer  # noqa: E402
from gpuseat._batch import converse  # noqa: E402

CURVES_OF_EACH_KIND = 200
BISECTION_CEILING = 65536
# The trainers of checks/batch_job.py, and the framework that each needs.
REAL_MODELS = {
    "torch": "torch",
    "resnet": "torch",
    "five-layers": "torch",
    "keras": "tensorflow",
    "jax": "jax",
}
Found = tuple[int, int]  # the answer, and the number of trials


def bisect(fits: Callable[[int], bool], low: int, high: int, trials: int = 0) -> Found:
    while high - low > 1:
        middle, trials = (low + high) // 2, trials + 1
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low, trials


def double_then_bisect(fits: Callable[[int], bool]) -> Found:
    size, trials = 1, 1
    while fits(size):
        size, trials = 2 * size, trials + 1
    return bisect(fits, size // 2, size, trials)


def maximum_above(size: int, fits: Callable[[int], bool]) -> int:
    """Just below a size that fails, and at most 3% above one that fits."""
    low, high = size, size * 20 // 19 + 1
    while fits(high):
        low, high = high, 2 * high - size
    while high - 1 > 1.03 * low:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return high - 1


def search(curve: Curve, pooled: bool = False) -> Found:
    def run_trial(size: int, limits: list[int]) -> dict[str, Any]:
        fits = curve.fits(size)
        return {"fits": fits, "peaks": [curve.peak(size)] if fits else [], "pooled": pooled}

    result = converse(["--headroom=0"], [curve.limit], run_trial)
    return result["batch_size"] or 0, len(result["trials"])


def measure(machine: Machine) -> None:
    os.environ["PATH"] = f"{machine.gpuseat.parent}:{os.environ['PATH']}"
    seeds = range(CURVES_OF_EACH_KIND)
    curves = [make_curve(kind, seed) for kind in SHAPES for seed in seeds]
    maxima = [curve.true_maximum() for curve in curves]

    def summarise(what: str, found: Sequence[Found], start: int = 0) -> None:
        shares = [answer / maximum for (answer, _), maximum in zip(found, maxima[start:])]
        report(what, f"{mean(trials for _, trials in found):.2f} trials, {mean(shares):.1%}")

    print(f"{len(curves)} modelled curves: mean trials, and mean share of the true maximum")
    ours = [search(curve) for curve in curves]
    trials = mean(count for _, count in ours)
    shares = [answer / maximum for (answer, _), maximum in zip(ours, maxima)]
    failing = sum(not (size and curve.fits(size)) for (size, _), curve in zip(ours, curves))
    report("gpuseat: trials", f"{trials:.2f}", "at most 4.5", trials <= 4.5)
    report("  share", f"{mean(shares):.1%}", "at least 95%", mean(shares) >= 0.95)
    report("  answers that fail", str(failing), "none", failing == 0)
    report("  answers below 95%; the worst", f"{sum(s < 0.95 for s in shares)}; {min(shares):.0%}")
    for kind, start in zip(SHAPES, range(0, len(curves), len(seeds))):
        summarise(f"  {kind}", ours[start : start + len(seeds)], start)
    bisection = partial(bisect, low=0, high=BISECTION_CEILING + 1)
    summarise(f"bisection up to {BISECTION_CEILING}", [bisection(curve.fits) for curve in curves])
    summarise("doubling, then bisection", [double_then_bisect(curve.fits) for curve in curves])
    for what, pool in (("doubles", behind_doubling), ("caches", behind_cache)):
        found = [search(pool(curve), pooled=True) for curve in curves]
        summarise(f"gpuseat, behind a pool that {what}", found)


def measure_frameworks(machine: Machine) -> None:
    """Takes minutes, as every size is a real process and two frameworks wait before they fail."""
    cache = Path(os.environ.get("GPUSEAT_DEV_CACHE", Path.home() / ".cache" / "gpuseat-dev"))
    simulator = [str(machine.build / "bin" / "gpuseat-sim"), "server", "--runtime", "--"]
    gpuseat = ["env", f"GPUSEAT_DIR={machine.scratch}/ledger", *simulator, str(machine.gpuseat)]
    print("Real frameworks in 8 GiB, with no headroom")
    counts, shares = [], []
    for name, framework in REAL_MODELS.items():
        python = cache / framework / "bin" / "python"
        if not python.exists():
            report(name, "not installed")
            continue
        trainer = Trainer(gpuseat, ["-m", "8G"], str(python), name, subprocess.DEVNULL)
        result = trainer.search()
        answer = result["batch_size"]
        maximum = maximum_above(answer, trainer.runs_at)
        counts.append(len(result["trials"]))
        shares.append(answer / maximum)
        passed = trainer.runs_at(answer) and shares[-1] >= 0.95
        what = f"{name}: {answer} in {counts[-1]} trials; the maximum is at most {maximum}"
        report(what, f"{shares[-1]:.1%}", "runs, within 5%", passed)
    if counts:
        report("mean trials", f"{mean(counts):.1f}", "at most 5", mean(counts) <= 5)
