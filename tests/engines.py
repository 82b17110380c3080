"""What the tests with real launchers share."""

import json
import sys

from lab import PROGRAMS, cards, eventually, framework_python

RANK_PROGRAMS = PROGRAMS / "ranks"
# The NVLink groups interleave, so that neighbouring numbers are not a good set.
ISLANDS = "".join(cards(2, nvlink_group=group) for group in (0, 1, 0, 1))
ISLAND_SETS = [[0, 1, 4, 5], [2, 3, 6, 7]]


class RankedJob:
    """A launcher whose ranks each write a report, then stay until they are let go."""

    def __init__(self, lab, launch, program="report.py", *arguments, ranks=4, env=None):
        self.lab, self.ranks = lab, ranks
        self.directory = lab.directory / f"job-{len(lab.jobs)}"
        self.directory.mkdir()
        python = sys.executable if program == "report.py" else framework_python("torch")
        words = launch.split() if isinstance(launch, str) else launch
        with (self.directory / "log").open("w") as log:
            self.process = lab.spawn(
                *words,
                python,
                RANK_PROGRAMS / program,
                self.directory,
                *arguments,
                env=env,
                stdout=log,
                stderr=log,
            )

    def log(self):
        return (self.directory / "log").read_text()

    def has_reported(self):
        return len(list(self.directory.glob("*.json"))) == self.ranks

    def reports(self):
        eventually(lambda: self.has_reported() or self.process.poll() is not None, timeout=240)
        assert self.has_reported(), self.log()
        reports = [json.loads(path.read_text()) for path in self.directory.glob("*.json")]
        return sorted(reports, key=lambda report: report["rank"])

    def cards(self):
        """By rank, the indices of the cards that CUDA shows it."""
        index = {gpu["uuid"][4:]: gpu["index"] for gpu in self.lab.json("status")["gpus"]}
        return [[index[uuid] for uuid in report["uuids"]] for report in self.reports()]

    def shared_set(self):
        first, *others = self.cards()
        assert all(other == first for other in others)
        return sorted(first)

    def finish(self):
        (self.directory / "go").touch()
        assert self.process.wait(120) == 0, self.log()


def assert_three_jobs_take_turns(lab, launch):
    jobs = [RankedJob(lab, launch) for _ in range(3)]
    eventually(lambda: sum(job.has_reported() for job in jobs) == 2 and lab.waiting(), timeout=120)
    last, first, second = sorted(jobs, key=RankedJob.has_reported)
    freed = first.shared_set()
    assert sorted([freed, second.shared_set()]) == ISLAND_SETS
    assert len(lab.seats()) == 2 and len(lab.waiting()) == 1
    first.finish()
    assert last.shared_set() == freed
    second.finish()
    last.finish()
    eventually(lambda: not lab.seats())


def assert_two_jobs_train(lab, launch, program="train.py", ranks=4):
    jobs = [RankedJob(lab, launch, program, ranks=ranks) for _ in range(2)]
    sets, ports = [], set()
    for job in jobs:
        reports = job.reports()
        assert all(report["world"] == ranks and report["loss"] < 0.01 for report in reports)
        (mask,) = {report["mask"] for report in reports}
        sets.append(sorted(map(int, mask.split(","))))
        ports |= {report["port"] for report in reports}
    assert len(ports) == 2 and not set(sets[0]) & set(sets[1])
    for chosen in sets:
        assert len(chosen) == ranks and any(set(chosen) <= set(one) for one in ISLAND_SETS)
    for job in jobs:
        job.finish()


def assert_an_early_death_leaks_nothing(lab, launch):
    job = RankedJob(lab, launch, "report.py", "--kill-rank-1")
    assert job.process.wait(120) != 0
    assert (job.directory / "killed").exists(), job.log()
    eventually(lambda: not lab.seats() and not lab.waiting())
    assert not lab.is_full("-n", "all")
