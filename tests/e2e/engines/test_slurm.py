import os
import pty
import stat
import subprocess
import sys

import pytest
from engines import (
    RANK_PROGRAMS,
    RankedJob,
    assert_an_early_death_leaks_nothing,
    assert_three_jobs_take_turns,
    assert_two_jobs_train,
)
from lab import eventually

pytestmark = [pytest.mark.framework, pytest.mark.full]
ORDERS = ["srun -n 4 gpuseat run --", "gpuseat run -n 4 -- srun -n 4"]
CONFIG = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
SlurmctldLogFile={home}/controller.log
SlurmdLogFile={home}/node.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
KillOnBadExit=1
GresTypes=gpu
NodeName=localhost CPUs=16 Gres=gpu:8
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def make_cluster(make_islands, only_loopback):
    """One node, with device files that stand for its cards."""
    # With 127.0.0.1 alone, glibc tells Slurm that the machine has no IPv4.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    running = []

    def make(*faults):
        lab = make_islands(*faults)
        home = lab.directory / "slurm"
        (home / "spool").mkdir(parents=True)
        for index in range(8):
            os.mknod(home / f"card{index}", stat.S_IFCHR | 0o600, os.makedev(1, 3))
        (home / "slurm.conf").write_text(CONFIG.format(home=home))
        (home / "gres.conf").write_text(f"Name=gpu Flags=nvidia_gpu_env File={home}/card[0-7]\n")
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(32))
        lab.env["SLURM_CONF"] = str(home / "slurm.conf")
        files = [f"--{kind}-file={home}/{kind}" for kind in ("key", "pid", "seed", "log")]
        daemons = []
        running.append((lab, daemons))
        with (home / "output").open("w") as output:
            for command in (
                ["munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files],
                ["slurmctld", "-D"],
                ["slurmd", "-D"],
            ):
                daemons.append(lab.spawn(*command, stdout=output, stderr=output))
                eventually((home / "munge.socket").exists)
        eventually(
            lambda: (
                any(daemon.poll() is not None for daemon in daemons)
                or lab.call("sinfo", "-h", "-o", "%t").stdout == "idle\n"
            ),
            timeout=60,
        )
        assert all(daemon.poll() is None for daemon in daemons), (home / "output").read_text()
        return lab

    yield make
    for lab, daemons in running:
        lab.call("scancel", "--user=root")
        eventually(lambda lab=lab: not lab.call("squeue", "-h").stdout, timeout=60)
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait(30)


@pytest.fixture
def cluster(make_cluster):
    return make_cluster()


@pytest.mark.parametrize("launch", ORDERS)
def test_three_jobs_take_turns_and_a_death_leaks_nothing(cluster, launch):
    assert_three_jobs_take_turns(cluster, launch)
    assert_an_early_death_leaks_nothing(cluster, launch)


def test_two_jobs_train(make_cluster):
    assert_two_jobs_train(make_cluster("no-cuda"), ORDERS[0])


@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        ("srun -n 2 --gres=gpu:2 gpuseat run --", [[0, 1], [0, 1]]),
        ("srun -n 2 --gres=gpu:2 gpuseat run --per-rank --", [[0], [1]]),
        ("srun -n 2 --gpus-per-task=1 gpuseat run --", [[0], [1]]),
        ("gpuseat run -d 6,7 -- srun -n 2", [[6, 7], [6, 7]]),
        ("gpuseat run -d 6,7 -- srun -n 2 --gres=gpu:8", [[6, 7], [6, 7]]),
        ("gpuseat run -d 6,7 -- srun -n 2 --gpus-per-task=1", [[6], [7]]),
        ("gpuseat run -d 6,7 --per-rank -- srun -n 2", [[6], [7]]),
    ],
)
def test_slurms_mask_is_not_widened_and_does_not_leave_the_seat(cluster, launch, expected):
    job = RankedJob(cluster, launch, ranks=2)
    assert job.cards() == expected
    assert [report["mask"].count(",") + 1 for report in job.reports()] == list(map(len, expected))
    job.finish()


def submit(lab, options, script):
    result = lab.call("sbatch", "--parsable", *options.split(), input=f"#!/bin/sh\n{script}\n")
    assert result.returncode == 0, result.stderr


def test_a_lone_command_in_a_job_of_four_tasks(cluster):
    submit(cluster, "-n 4 --gres=gpu:4 -o out", "gpuseat run -- printenv CUDA_VISIBLE_DEVICES")
    output = cluster.directory / "out"
    assert eventually(lambda: output.exists() and output.read_text()) == "3\n"


def test_an_interactive_shell_is_alone_but_a_step_that_it_starts_has_ranks(cluster):
    show = "printenv CUDA_VISIBLE_DEVICES"
    script = f"""
        [ $SLURM_LOCALID = 0 ] || exit 0
        gpuseat run {show} >out
        gpuseat run -n 2 --per-rank {show} >>out
        srun --overlap -n 4 gpuseat run {show} >>out"""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shell = cluster.spawn("srun", "-n", "4", "--gres=gpu:4", "--pty", "sh", "-c", script, **streams)
    assert shell.wait(60) == 0
    os.close(ours)
    os.close(theirs)
    counts = [mask.count(",") + 1 for mask in (cluster.directory / "out").read_text().split()]
    assert counts == [1, 2, 4, 4, 4, 4]


def test_an_array_that_packs_two_jobs_on_each_card(cluster):
    run = f"gpuseat run --memory 50% -- {sys.executable} {RANK_PROGRAMS}/report.py ."
    script = f"""
        mkdir task$SLURM_ARRAY_TASK_ID; cd task$SLURM_ARRAY_TASK_ID
        RANK=0 {run} & RANK=1 {run} & wait"""
    submit(cluster, "--array=0-1 --gres=gpu:1", script)
    eventually(lambda: len(list(cluster.directory.glob("task*/*.json"))) == 4, timeout=60)
    assert [len(gpu["seats"]) for gpu in cluster.json("status")["gpus"]] == [2, 2] + [0] * 6
    cluster.call("scancel", "--user=root")
    eventually(lambda: not cluster.seats())
