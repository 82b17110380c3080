"""What one launch costs, beside other ways of picking a card."""

from __future__ import annotations

import sys

from machine import TRUE, Command, Machine, report

PYTHON_PICKERS = {
    "GPUtil": "import GPUtil; picked = GPUtil.getFirstAvailable(order='memory')[0]",
    "nvitop": "import nvitop; picked = nvitop.select_devices(min_count=1, max_count=1)[0]",
}
THEN_EXEC = (
    f"import os; os.environ['CUDA_VISIBLE_DEVICES'] = str(picked); os.execl('{TRUE}', 'true')"
)


def count_nvml_calls(machine: Machine, command: Command) -> int:
    log = machine.scratch / "calls"
    log.write_text("")
    machine.output("env", f"GPUSIM_CALL_LOG={log}", *command)
    return len(log.read_text().split())


def measure(machine: Machine) -> None:
    launch: Command = [machine.gpuseat, "run", "--", TRUE]
    baseline: Command = [machine.program("pick_emptiest"), TRUE]
    start_nvml = machine.program("start_nvml")
    ours, minimal, with_nvml, without = machine.time(
        2000, launch, baseline, [start_nvml], [start_nvml, "skip"]
    )
    ratio = ours.microseconds / minimal.microseconds
    report("gpuseat run -- true", f"{ours.microseconds:.0f} us")
    report("minimal C picker", f"{minimal.microseconds:.0f} us")
    report("  gpuseat / minimal", f"{ratio:.2f}x", "at most 2x", ratio <= 2)
    report("  peak memory", f"{ours.peak_mib:.1f} MiB", "under 6 MiB", ours.peak_mib < 6)
    start_up = with_nvml.microseconds - without.microseconds
    report("  the simulator's start-up, which both pay", f"{start_up:.0f} us")

    for name, code in PYTHON_PICKERS.items():
        script = machine.scratch / "pick.py"
        script.write_text(f"{code}; {THEN_EXEC}")
        # Three launches to each of theirs, so that the median is not of one with cold caches.
        theirs, _, _, ours = machine.time(30, [sys.executable, script], launch, launch, launch)
        ratio = theirs.microseconds / ours.microseconds
        report(f"picking with {name}", f"{theirs.microseconds / 1000:.0f} ms")
        report(f"  {name} / gpuseat", f"{ratio:.0f}x", "at least 30x", ratio >= 30)

    report("NVML calls: minimal C picker", str(count_nvml_calls(machine, baseline)))
    calls = count_nvml_calls(machine, launch)
    report("NVML calls: gpuseat run", str(calls), "under 37", calls < 37)
    for flags in ("--memory 8G", "--device 3", "--gpus 4"):
        calls = count_nvml_calls(machine, [machine.gpuseat, "run", "-q", *flags.split(), TRUE])
        report(f"NVML calls: gpuseat run {flags}", str(calls))
