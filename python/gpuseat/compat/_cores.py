"""How many processor cores this process can really use."""

from __future__ import annotations

import math
import os
from pathlib import Path


def _quota(group: Path) -> float:
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((group / name).read_text() for name in files).split()
        except OSError:
            continue
        if quota.isdecimal():
            return int(quota) / int(period)
    return math.inf


def cgroup_cores(memberships: str, root: Path) -> float:
    """The lowest quota of the process's groups and their ancestors, in either cgroup version."""
    quotas = [math.inf]
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(path.lstrip("/"))
            quotas += [_quota(root / controllers / each) for each in (group, *group.parents)]
    return min(quotas)


def usable_cores() -> int:
    memberships = Path("/proc/self/cgroup")
    text = memberships.read_text() if memberships.exists() else ""
    return math.ceil(min(len(os.sched_getaffinity(0)), cgroup_cores(text, Path("/sys/fs/cgroup"))))
