"""The threads and CPUs that --tune gives a job, and each of its ranks."""

import json
import shlex
import sys

import pytest
from lab import cards, require_root
from python_jobs import run_script
from sweeps import Sweep
from two_cores import BOTH, FIRST, ON_BOTH, PYTHON, SECOND, TUNE, TWO_NODES, WITHOUT_HOOK, seen


def as_ranks(count, *command):
    """A launcher that sets torchrun's variables, and binds nothing."""
    one = f"LOCAL_RANK=$rank LOCAL_WORLD_SIZE={count} {shlex.join(map(str, command))}"
    return "sh", "-c", f"for rank in $(seq 0 {count - 1}); do {one} & done; wait"


def test_threads_follow_the_share_of_the_gpus_and_of_their_memory(make_lab):
    one, two = make_lab(cards()), make_lab(cards(2))
    assert seen(one, "gpuseat", "run", *PYTHON) == [(0, *BOTH)]
    assert seen(one, *TUNE, *PYTHON) == seen(two, *TUNE, "-n", "2", *PYTHON) == [(2, *BOTH)]
    assert seen(one, *TUNE, "-m", "50%", *PYTHON) == seen(two, *TUNE, *PYTHON) == [(1, *BOTH)]
    assert seen(two, *TUNE, "--cpu", *PYTHON) == [(2, *BOTH)]
    assert seen(make_lab("mig"), *TUNE, "-d", "0:1", *PYTHON)[0][0] == 1


def test_a_slurm_allocations_cores_are_for_its_own_gpus(make_lab):
    lab, mask = make_lab(cards(8)), {"CUDA_VISIBLE_DEVICES": "3"}
    assert seen(lab, *TUNE, *PYTHON, env=mask) == [(1, *BOTH)]
    for cpus in (1, 2):
        allocation = {**mask, "SLURM_JOB_ID": "1", "SLURM_CPUS_ON_NODE": cpus}
        assert seen(lab, *TUNE, *PYTHON, env=allocation) == [(cpus, *BOTH)]


def test_a_cgroup_quota_limits_the_threads(single):
    require_root()
    script = """mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu cpu,cpuacct
    echo 150000 100000 >cpu.max
    for v1 in cpu cpu,cpuacct; do
      echo 150000 >$v1/cpu.cfs_quota_us; echo 100000 >$v1/cpu.cfs_period_us
    done; exec "$@"
    """
    assert seen(single, "unshare", "-m", "sh", "-c", script, "sh", *TUNE, *PYTHON) == [(1, *BOTH)]


def test_a_job_is_bound_near_its_card_but_never_more_widely(make_lab):
    lab = make_lab(TWO_NODES)
    assert seen(lab, *TUNE, "-d", "0", *PYTHON) == [(1, FIRST)]
    assert seen(lab, *TUNE, "-d", "1", *PYTHON) == [(1, SECOND)]
    assert seen(lab, "taskset", "-c", str(FIRST), *TUNE, "-d", "1", *PYTHON) == [(1, FIRST)]
    assert seen(lab, "gpuseat", "run", "--xla", "-d", "1", *PYTHON) == [(0, *BOTH)]
    explained = lab.call(*ON_BOTH, "gpuseat", "env", "--tune", "-d", "1", "--explain").stdout
    assert f"taskset -c {SECOND}" in explained


def test_tensorflows_pool_between_operations_keeps_its_untuned_size(make_lab):
    lab, show = make_lab(TWO_NODES), ("printenv", "TF_NUM_INTEROP_THREADS")
    assert lab.call(*ON_BOTH, *TUNE, "-n", "2", *show).stdout == ""
    assert lab.call(*ON_BOTH, *TUNE, "-d", "1", *show).stdout == "2\n"
    assert lab.call(*ON_BOTH, *TUNE, "-d", "1", *TUNE, "-m", "1G", *show).stdout == "2\n"
    own = {"TF_NUM_INTEROP_THREADS": 5}
    assert lab.call(*ON_BOTH, *TUNE, "-d", "1", *show, env=own).stdout == "5\n"


def test_a_job_is_not_bound_to_cores_that_its_neighbours_fill(server):
    assert seen(server, *TUNE, "-d", "7", *PYTHON) == [(1, SECOND)]
    server.occupy("-d", "6")
    assert seen(server, *TUNE, "-d", "7", *PYTHON) == [(1, *BOTH)]
    assert seen(server, *TUNE, "-d", "0", *PYTHON) == [(1, FIRST)]


def test_a_nested_job_gets_its_part_of_the_outer_ones(make_lab):
    lab, outer = make_lab(TWO_NODES), (*TUNE, "-n", "2")
    assert seen(lab, *outer, *outer, *PYTHON) == [(2, *BOTH)]
    assert seen(lab, *outer, *TUNE, "-d", "0", *PYTHON) == [(1, FIRST)]
    assert seen(lab, *TUNE, "-m", "50%", "-d", "1", *TUNE, "--cpu", *PYTHON) == [(1, SECOND)]


def test_ranks_that_start_later_divide_the_cores_near_their_cards(make_lab):
    lab, job = make_lab(TWO_NODES), (*TUNE, "-d", "1,0")
    assert seen(lab, *job, *as_ranks(2, *PYTHON)) == [(1, SECOND), (1, FIRST)]
    assert seen(lab, *job, *as_ranks(1, *PYTHON)) == [(2, *BOTH)]
    assert seen(lab, *job, *as_ranks(3, *PYTHON)) == [(1, *BOTH)] * 3
    own = {"OMP_NUM_THREADS": 5}
    assert seen(lab, *job, *as_ranks(2, *PYTHON), env=own) == [(5, SECOND), (5, FIRST)]
    assert seen(lab, *job, "env", "LOCAL_RANK=1", *PYTHON) == [(2, *BOTH)]


def test_a_ranks_children_do_not_divide_its_part_again(single):
    child = f"import subprocess; subprocess.run({PYTHON!r})"
    ranks = as_ranks(2, sys.executable, "-c", child)
    # As if the host had more cores, in which a second division would show.
    stay_unbound = ("taskset", "-c", f"{FIRST},{SECOND}")
    widened = as_ranks(2, sys.executable, "-c", child.replace("run(", f"run({stay_unbound!r} + "))
    assert seen(single, *TUNE, *ranks) == [(1, FIRST), (1, SECOND)]
    assert seen(single, *TUNE, *widened) == [(1, *BOTH)] * 2


def test_a_rank_that_runs_gpuseat_takes_its_part(single):
    command = (*TUNE, "--cpu", *WITHOUT_HOOK)
    assert seen(single, *as_ranks(2, *command)) == [(1, FIRST), (1, SECOND)]
    # A wrapper script stands between the launcher and gpuseat.
    wrapped = as_ranks(2, "sh", "-c", '"$@"; true', "sh", *command)
    assert seen(single, *wrapped) == [(1, FIRST), (1, SECOND)]
    bound = as_ranks(2, "taskset", "-c", SECOND, *command)
    assert seen(single, *bound) == [(1, SECOND)] * 2


def test_torchruns_own_thread_count_is_not_taken_for_the_users(single):
    rank = ("env", "TORCHELASTIC_RUN_ID=none", "LOCAL_RANK=0", "LOCAL_WORLD_SIZE=2")
    command = (*rank, "OMP_NUM_THREADS=1", "gpuseat", "env", "--cpu", "--tune", "--json")
    for launchers_value in (None, 1):
        script = ("sh", "-c", '"$@"; true', "sh", *command)
        printed = single.call(*script, env={"OMP_NUM_THREADS": launchers_value}).stdout
        own = json.loads(printed)["env"]["GPUSEAT_OWN_VARIABLES"]
        assert ("OMP_NUM_THREADS" in own) == (launchers_value is None)


def test_claim_binds_every_thread_and_release_undoes_it(make_lab):
    script = f"""
    import threading
    stop = threading.Event()
    thread = threading.Thread(target=stop.wait, daemon=True)
    thread.start()
    bindings = lambda: [os.sched_getaffinity(0), os.sched_getaffinity(thread.native_id)]
    before, finders = dict(os.environ), list(sys.meta_path)
    with gpuseat.claim(device=1, tune=True, xla=True, precision="mixed") as seat:
        assert bindings() == [{{{SECOND}}}] * 2 and os.environ["OMP_NUM_THREADS"] == "1"
        assert seat.gpus[0].mixed_dtype == "bfloat16"
    assert bindings() == [set({BOTH})] * 2 and os.environ == before and sys.meta_path == finders
    with raises(TypeError, "tune"): gpuseat.claim(tune="yes")
    with raises(gpuseat.RequestError, "precision='half'"): gpuseat.claim(precision="half")
    """
    run_script(make_lab(TWO_NODES), script, under=ON_BOTH)


def test_release_does_not_widen_a_threads_own_binding(make_lab):
    script = f"""
    import threading
    threads = [threading.Thread(target=threading.Event().wait, daemon=True) for _ in range(3)]
    for thread, cpu in zip(threads, {BOTH}):
        thread.start()
        os.sched_setaffinity(thread.native_id, [cpu])
    with gpuseat.claim(device=1, tune=True): threads[2].start()
    bindings = [sorted(os.sched_getaffinity(thread.native_id)) for thread in threads]
    assert bindings == [[{FIRST}], [{SECOND}], list({BOTH})], bindings
    """
    run_script(make_lab(TWO_NODES), script, under=ON_BOTH)


@pytest.mark.parametrize(
    ("flags", "lines", "slurm_cores", "threads"),
    [("", 4, None, "1"), ("", 1, None, "2"), ("--jobs 1", 4, None, "2"), ("", 4, 1, "1")],
)
def test_a_sweep_on_the_cpu_divides_the_cores(single, flags, lines, slurm_cores, threads):
    # Each job counts those that run beside it.
    job = "mkdir -p on; touch on/$$; sleep 0.3; echo $OMP_NUM_THREADS $(ls on | wc -l); rm on/$$"
    sweep = Sweep(single, *[job] * lines)
    slurm = {"SLURM_JOB_ID": slurm_cores and 1, "SLURM_CPUS_ON_NODE": slurm_cores}
    command = ["gpuseat", "sweep", "--cpu", "--tune", *flags.split(), "jobs.txt"]
    assert single.call(*ON_BOTH, *command, env=slurm).returncode == 0
    reports = [log.read_text().split() for log in sweep.logs.glob("*.log")]
    assert [report[0] for report in reports] == [threads] * lines
    assert max(int(report[1]) for report in reports) * int(threads) <= (slurm_cores or 2)
