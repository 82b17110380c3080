"""Runs tuning tests on two cores of any host, one in each half of its CPUs."""

import json
import os
import sys
from pathlib import Path

from lab import cards


def pick_two_cores():
    allowed = sorted(os.sched_getaffinity(0))
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    core = {cpu: Path(topology.format(cpu)).read_text() for cpu in allowed}
    # The simulator gives each half to one NUMA node.
    half = os.sysconf("SC_NPROCESSORS_CONF") // 2
    others = [cpu for cpu in allowed if cpu >= half and core[cpu] != core[allowed[0]]]
    assert allowed[0] < half and others, "these tests need a core in each half of the CPUs"
    return allowed[0], others[0]


FIRST, SECOND = BOTH = pick_two_cores()
ON_BOTH = ("taskset", "-c", f"{FIRST},{SECOND}")
TWO_NODES = cards(numa=0) + cards(numa=1)
REPORT = """import json, os
rank = os.environ.get("LOCAL_RANK") or os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK", 0)
threads = int(os.environ.get("OMP_NUM_THREADS", 0))
os.write(1, json.dumps([int(rank), threads, *sorted(os.sched_getaffinity(0))]).encode() + b"\\n")
"""
PYTHON = (sys.executable, "-c", REPORT)
WITHOUT_HOOK = (sys.executable, "-I", "-c", REPORT)
TUNE = ("gpuseat", "run", "--tune")


def seen(lab, *command, **options):
    """For each rank: its threads, then its CPUs."""
    result = lab.call(*ON_BOTH, *command, **options)
    # Under the no-cuda fault, the shim rightly says that the seat's card is missing.
    said = result.stderr.replace("gpuseat: CUDA will not start", "")
    assert result.returncode == 0 and "gpuseat:" not in said, result.stderr
    return [tuple(row[1:]) for row in sorted(map(json.loads, result.stdout.splitlines()))]
