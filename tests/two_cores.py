"""Runs tuning tests on two cores of any host, one in each half of its CPUs."""

import os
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
