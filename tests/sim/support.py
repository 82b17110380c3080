"""Ways to run things on the simulator."""

from __future__ import annotations

import functools
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUSEAT_TEST_BUILD", ROOT / "build")).resolve()
CACHE = Path(os.environ.get("GPUSEAT_DEV_CACHE") or Path.home() / ".cache/gpuseat-dev")
SIMULATOR = BUILD / "bin/gpuseat-sim"
STAND_INS = BUILD / "lib/gpuseat-sim"
MIB = 1 << 20
GIB = 1 << 30


def card(**settings) -> str:
    """The description of a 4 GiB card with no reserve and a 100 MiB context."""
    keys = dict(name="Card", memory_mib=4096, compute_capability="8.0", reserved_mib=0)
    keys |= dict(context_mib=100) | settings
    return "[[gpu]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def environment(**variables: str) -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("CUDA_")}
    return inherited | {"PYTHONPATH": str(ROOT / "tests")} | variables


def simulate(*arguments, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [SIMULATOR, *arguments], env=environment(**variables), capture_output=True, text=True
    )


def output_of(*arguments, **variables: str) -> str:
    result = simulate(*arguments, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def report(state=None) -> list[dict]:
    """The simulator's own count; by default, of the machine that this process is on."""
    state = state or os.environ["GPUSIM_STATE"]
    return json.loads(output_of("--state", state, "--report"))["gpus"]


def wait_until(condition, seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def on(machine: str, *options: str, **variables: str):
    """Run the decorated test in a fresh process on a ready machine, or on one given as TOML."""

    def decorate(test):
        @functools.wraps(test)
        def launch(**parameters):
            code = (
                f"import runpy; runpy.run_path({inspect.getfile(test)!r})"
                f"[{test.__name__!r}].__wrapped__(**{parameters!r})"
            )
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "machine.toml")
                path.write_text(machine)
                arguments = [path if "=" in machine else machine, "--state", f"{directory}/state"]
                output_of(*arguments, *options, "--", sys.executable, "-c", code, **variables)

        return launch

    return decorate
