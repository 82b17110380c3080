"""scripts/gpu-check on the simulator: its rows pass, each can fail, and none stops the rest."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from lab import BUILD, REPOSITORY, cards, eventually, framework_python, require_root

CHECKS = REPOSITORY / "checks"
SCRIPT = REPOSITORY / "scripts" / "gpu-check"
HOPPER = cards(2, compute_capability="9.0", context_mib=700)
SEAT_ROWS = [
    "placement",
    "overwritten mask",
    "context",
    "cap, plain memory",
    "cap, stream-ordered",
    "two slices at once",
    "hand-over after kill -9",
]
UNCAPPED = "-- env GPUSEAT_SEAT="
# Runs gpuseat with other words in place of `--`, after a shell command of the test's.
WRAPPER = """#!/bin/bash
{before}
words=()
for word; do
  if [[ $word == -- ]]; then words+=({instead}); else words+=("$word"); fi
done
exec gpuseat "${{words[@]}}"
"""


def wrapper(lab, instead="--", before=""):
    path = lab.directory / "wrapper"
    path.write_text(WRAPPER.format(instead=instead, before=before))
    path.chmod(0o755)
    return path


def with_python(lab, **variables):
    """The tests' own Python comes first. It has no framework."""
    return {"PATH": f"{sys.prefix}/bin:{lab.env['PATH']}", **variables}


def parse(result):
    """Adds each row's verdict and remark."""
    rows = re.findall(r"(?m)^(\S.*?)  +(?:(pass|FAIL)  )?(.*)$", result.stdout)
    result.verdicts = {what: verdict for what, verdict, _ in rows}
    result.seen = {what: seen for what, _, seen in rows}
    assert rows and result.returncode == ("FAIL" in result.verdicts.values()), result
    return result


def check(lab, *flags, gpuseat="gpuseat", env=None):
    env = with_python(lab, **(env or {}))
    return parse(lab.call(SCRIPT, "--gpuseat", gpuseat, *flags, env=env, timeout=850))


def assert_all(result, verdict, rows):
    assert {row: result.verdicts.get(row) for row in rows} == dict.fromkeys(rows, verdict), result


@pytest.mark.framework
def test_it_runs_from_prebuilt_files_with_no_network(make_lab):
    require_root()
    lab = make_lab(HOPPER, simulator_options=["--runtime"])
    copy = lab.directory / "a copy"
    for folder in ("scripts", "checks", "bench"):
        shutil.copytree(REPOSITORY / folder, copy / folder)
    for folder in ("bin", "lib/gpuseat"):
        shutil.copytree(BUILD / folder, copy / "build" / folder)
    log = lab.directory / "new folder" / "check.log"
    command = [copy / "scripts" / "gpu-check", "--log", log, "--python", framework_python("torch")]
    result = parse(lab.call("unshare", "--net", *command, env=with_python(lab), timeout=250))
    assert_all(result, "pass", [*SEAT_ROWS, "cap, torch, growth", "cap, torch, preallocate"])
    assert "of the minimal picker; simulated" in result.seen["launch time"]
    assert re.match(r"gpuseat counts \d+ MiB; the driver counts 700 ", result.seen["context"])
    assert "tensorflow is not installed" in result.stdout
    logged = log.read_text()
    assert all(line in logged for line in result.stdout.splitlines()) and "not the card" in logged
    assert not (lab.directory / "gpu-check.log").exists()


@pytest.mark.parametrize("machine", ["host_pids = true\n", "wsl = true\n"])
def test_where_no_pid_matches_the_cards_own_count_decides(make_lab, machine):
    lab = make_lab(machine + HOPPER)
    healthy = check(lab)
    assert_all(healthy, "pass", SEAT_ROWS)
    assert "700 (for the card, as no pid matches)" in healthy.seen["context"]
    leaking = check(lab, "--row", "context", "--row", "cap,", env={"GPUSEAT_CONTEXT_MEMORY": "99M"})
    assert_all(leaking, "FAIL", SEAT_ROWS[2:5])


@pytest.mark.parametrize(
    ("instead", "row", "seen"),
    [
        (f"{UNCAPPED} CUDA_VISIBLE_DEVICES=0", "placement", "jobs: 2; different GPUs: 1"),
        (UNCAPPED, "overwritten mask", "a mask of 0 on GPU 1"),
        ("--context-memory 100M --", "context", "gpuseat counts 100 MiB; the driver counts 700"),
        ("--context-memory 900M --", "context", "gpuseat counts 900 MiB; the driver counts 700"),
        ("--context-memory 100M --", "cap, plain memory", "the driver counts 4668"),
        ("--context-memory 2G --", "cap, plain memory", "got 2048 MiB"),
        (UNCAPPED, "cap, stream-ordered", "got 15"),
        ("--context-memory 100M --", "two slices at once", "the driver counts 157"),
        ("--dir $$ --idle-memory 1T --", "hand-over after kill -9", "did not wait"),
        ("--idle-memory 1T --", "hand-over after kill -9", "could not get"),
    ],
)
def test_a_fault_fails_its_row(make_lab, instead, row, seen):
    lab = make_lab("release_delay_ms = 5000\n" + HOPPER)
    result = check(lab, "--row", row, gpuseat=wrapper(lab, instead))
    assert result.verdicts == {row: "FAIL"} and seen in result.seen[row], result


def test_a_slow_launch_or_step_fails_on_hardware(monkeypatch):
    monkeypatch.syspath_prepend(CHECKS)
    from overhead_rows import LAUNCH_TARGET, STEP_TARGET, judge

    for target, within, beyond in ((LAUNCH_TARGET, 1.9, 2.1), (STEP_TARGET, 1.04, 1.06)):
        assert [judge(ours, 1, "", target, False)[0] for ours in (within, beyond)] == [True, False]


def test_wrong_results_fail_on_hardware(monkeypatch):
    monkeypatch.syspath_prepend(CHECKS)
    import checked_card

    monkeypatch.setattr(checked_card, "SIMULATED", False)
    assert checked_card.with_results(True, "", correct=True)[0] is True
    assert checked_card.with_results(True, "", correct=False)[0] is False
    assert checked_card.with_results(False, "", correct=True)[0] is False


def test_stray_output_and_a_crashing_job_stop_no_other_row(make_lab):
    lab = make_lab(HOPPER)
    before = r"""
    printf '{"mib": \n{"other": 1}\n[1]\n\377 no newline: '
    [[ $* != *pooled* ]] || kill -SEGV $$
    [[ $* != *environ* ]] || { echo '{"uuids": 5, "sizes": 5}'; exit; }
    [[ $* != *free_and_total* ]] || exit 0
    """
    result = check(lab, gpuseat=wrapper(lab, before=before))
    assert_all(result, "FAIL", ["overwritten mask", "context", "cap, stream-ordered"])
    assert_all(result, "pass", ["placement", "cap, plain memory", *SEAT_ROWS[5:]])
    assert "died of signal 11" in result.seen["cap, stream-ordered"]
    assert "ended without a report" in result.seen["context"]


# A job that ignores SIGTERM, with a child that has left its session and its parent.
HANG = "trap '' TERM; (setsid sleep 900 & echo $! >>pids); echo $$ >>pids; exec sleep 900"
ROWS = f"""
import subprocess, sys
sys.path.append({str(CHECKS)!r})
from check_table import Table
rows = dict(
    hangs=lambda: subprocess.run(["sh", "-c", {HANG!r}]),
    raises=lambda: {{}}["key"],
    works=lambda: (True, "fine"),
)
rows |= {{f"hangs too {{n}}": rows["hangs"] for n in range(3)}} | dict(late=rows["works"])
table = Table(open("log", "w"))
table.run_part(rows, 3)
table.run_part({{"next part": rows["works"]}}, 100)
sys.exit(table.failures > 0)
"""


def survivors(lab):
    pids = (lab.directory / "pids").read_text().split()
    assert len(pids) >= 2
    return [pid for pid in pids if Path("/proc", pid).exists()]


def test_a_hung_row_is_stopped_and_a_part_ends_in_time(single):
    result = parse(single.call(sys.executable, "-c", ROWS))
    assert result.seen["hangs"] == "stopped after 1 s"
    assert result.seen["raises"] == "KeyError: 'key'"
    assert_all(result, "pass", ["works", "next part"])
    assert result.verdicts["late"] == "FAIL" and "time is up" in result.seen["late"]
    assert survivors(single) == []


def test_a_hung_job_gives_its_seat_to_the_next_row(single):
    hanging = wrapper(
        single, '-- sh -c "$job" sh', "job='exec \"$@\"'; [[ $* != *environ* ]] || job=$HANG"
    )
    flags = ["--row", "overwritten mask", "--row", "hand-over", "--time-limit", "10"]
    result = check(single, *flags, gpuseat=hanging, env={"HANG": HANG})
    assert "stopped after" in result.seen["overwritten mask"]
    assert result.verdicts["hand-over after kill -9"] == "pass"
    assert survivors(single) == [] and single.seats() == []


def test_ending_the_check_ends_its_jobs_and_nobody_elses(single):
    hanging = wrapper(single, '-- sh -c "$HANG"')
    # A process that it inherits as a child is not one that it started.
    inherit = ["sh", "-c", 'sleep 900 & echo $! >bystander; exec "$@"', "sh"]
    job = single.spawn(*inherit, SCRIPT, "--gpuseat", hanging, env=with_python(single, HANG=HANG))
    pids = single.directory / "pids"
    eventually(lambda: pids.exists() and len(pids.read_text().split()) == 2)
    job.terminate()
    assert job.wait(30) == 128 + signal.SIGTERM and survivors(single) == []
    bystander = int((single.directory / "bystander").read_text())
    assert Path(f"/proc/{bystander}/cmdline").read_text().startswith("sleep")
    os.kill(bystander, signal.SIGKILL)


def test_a_driver_that_hangs_ends_the_check(make_lab):
    lab = make_lab(cards(), "slow=900000")
    result = lab.call(SCRIPT, "--gpuseat", "gpuseat", "--time-limit", "1", env=with_python(lab))
    assert result.returncode == 1 and "no answer in time" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--log", "/proc/self/none/log"], "/proc/self/none"),
        (["--python", "no-python"], "no-python"),
        (["--gpuseat", "no-gpuseat"], "no program no-gpuseat"),
        (["--row", "Placement", "--row", "plaecment"], "no row has 'plaecment'"),
        (["--only", "batch"], "name a --python"),
        (["--time-limit", "0"], "--time-limit must be"),
    ],
)
def test_bad_input_is_named(single, flags, cause):
    result = single.call(SCRIPT, "--gpuseat", "gpuseat", *flags, env=with_python(single))
    assert result.returncode in (1, 2) and "Traceback" not in result.stderr
    assert cause in result.stderr.splitlines()[-1]


def test_listing_the_rows_keeps_the_last_log(single):
    log = single.directory / "gpu-check.log"
    log.write_text("results")
    result = single.call(SCRIPT, "--gpuseat", "gpuseat", "--list", env=with_python(single))
    assert set(SEAT_ROWS) < set(result.stdout.splitlines()) and log.read_text() == "results"


@pytest.mark.framework
def test_the_nvcc_program_builds_and_fills_its_slice(make_lab, prefix):
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs the CUDA toolkit's nvcc")
    lab = make_lab(HOPPER, simulator_options=["--runtime"])
    row, path = "static nvcc program", f"{with_python(lab)['PATH']}:{Path(nvcc).parent}"
    # NVIDIA's runtime, linked in, gets as far as asking the driver for its private interface.
    assert "cudaMalloc failed" in check(lab, "--row", row, env={"PATH": path}).seen[row]

    # The simulator's runtime lacks CUDA 13's functions for <<<...>>>, which are never called.
    link = f"-cudart none -L{prefix}/lib/gpuseat-sim/runtime -lcudart -Xlinker "
    link += "--allow-shlib-undefined,--defsym=__cudaGetKernel=main,--defsym=__cudaLaunchKernel=main"
    env = {"PATH": path, "NVCC_APPEND_FLAGS": link}
    assert check(lab, "--row", row, env=env).verdicts == {row: "pass"}
    leaking = check(lab, "--row", row, env=env, gpuseat=wrapper(lab, UNCAPPED))
    assert "got 15" in leaking.seen[row] and leaking.returncode == 1


def workload_rows(name):
    rows = [f"training at the cap, {name}, {model}" for model in ("convolutional", "transformer")]
    rows.append(f"matmul and solve after filling, {name}")
    if name == "torch":
        rows += ["examples/finetune_gpt2.py", "expandable segments", "torch.compile"]
        rows += ["CUDA graphs", "CUDA graphs, stream-ordered"]
    return rows


@pytest.mark.framework
@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", ["torch", "jax", "tensorflow"])
def test_the_workloads_stay_within_a_cap_and_fail_without_one(make_lab, name):
    lab = make_lab(HOPPER, simulator_options=["--runtime"])
    # The simulator computes on the CPU, beside other tests.
    flags = ["--only", "workloads", "--time-limit", "2400", "--python", framework_python(name)]
    # PyTorch's own launcher for compiled kernels needs cuModuleLoad, which is not simulated.
    env = {"TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": 0}
    assert_all(check(lab, *flags, env=env), "pass", workload_rows(name))
    if name == "torch":
        leaking = check(lab, *flags, env=env, gpuseat=wrapper(lab, "--memory 12G --"))
        assert_all(leaking, "FAIL", workload_rows(name))
        assert all("the driver counts" in seen for seen in leaking.seen.values()), leaking


@pytest.mark.framework
@pytest.mark.full
@pytest.mark.parametrize("name", ["torch", "jax", "tensorflow"])
def test_a_product_and_a_solution_are_right_on_the_cpu(make_lab, name):
    code = f"import workloads; assert workloads.multiplies_and_solves({name!r}, 'cpu')"
    lab = make_lab(cards(), "no-cuda")
    result = lab.call(framework_python(name), "-c", code, env={"PYTHONPATH": CHECKS})
    assert result.returncode == 0, result.stderr


@pytest.mark.framework
@pytest.mark.full
def test_a_step_in_a_slice_is_timed_beside_one_without(make_lab):
    lab = make_lab(HOPPER, simulator_options=["--runtime"])
    result = check(lab, "--only", "overhead", "--python", framework_python("torch"))
    assert len(result.seen) == 2
    assert all(seen.endswith("without gpuseat; simulated") for seen in result.seen.values())
