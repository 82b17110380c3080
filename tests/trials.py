"""Runs a script under the start-up hook as `batch` and `tune` do, and reads its reports."""

import json
import os
import signal
import subprocess
import time

from lab import BUILD, PROGRAMS, REPOSITORY

CASES = PROGRAMS / "trials"
PLAN = {
    "steps": 0,
    "warm_up": 0,
    "least_seconds": 0,
    "most_seconds": 1e9,
    "seeded": False,
    "harmless": False,
    "rank_variables": ["LOCAL_RANK"],
}


class Trial:
    """Its script runs in `work`, and has a home and a temporary directory of its own."""

    def __init__(self, directory):
        self.work, self.home, self.tmp = (directory / name for name in ("work", "home", "tmp"))
        self.directory = directory
        self.runs = 0
        for each in (self.work, self.home, self.tmp):
            each.mkdir()

    def environment(self, plan, more):
        self.runs += 1
        self.scratch = self.directory / f"scratch-{self.runs}"
        self.scratch.mkdir()
        paths = [BUILD / "lib/gpuseat/python", REPOSITORY / "python", CASES]
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": self.home,
            "TMPDIR": self.tmp,
            "OMP_NUM_THREADS": 1,
            "CUDA_VISIBLE_DEVICES": "",
            "PYTHONPATH": ":".join(map(str, paths)),
            "PYTHONUNBUFFERED": 1,
            **(more or {}),
        }
        if plan is not None:
            variables["GPUSEAT_TRIAL_DIR"] = self.scratch
            variables["GPUSEAT_TRIAL_PLAN"] = json.dumps(PLAN | plan)
        return {name: str(value) for name, value in variables.items()}

    def reports(self):
        found = [json.loads(path.read_text()) for path in self.scratch.glob("steps-*.json")]
        return sorted(found, key=lambda report: report["rank"])

    def run(self, *command, plan, env=None, until_stopped=0):
        """Returns its output. It must exit 0, unless it is ended when so many have stopped."""
        log = self.directory / "log"
        with log.open("w") as output:
            job = subprocess.Popen(
                command,
                env=self.environment(plan, env),
                cwd=self.work,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            while job.poll() is None:
                if 0 < until_stopped <= sum("stopped" in report for report in self.reports()):
                    os.killpg(job.pid, signal.SIGTERM)
                    job.wait(30)
                    return log.read_text()
                time.sleep(0.02)
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
        assert (job.returncode, until_stopped) == (0, 0), log.read_text()[-4000:]
        return log.read_text()

    def cases(self, python, script, *names, plan, env=None):
        """What each case of a script in programs/trials reported, and the losses that it saw."""
        output = self.run(python, CASES / script, *names, plan=plan, env=env)
        lines = [line[5:] for line in output.splitlines() if line.startswith("CASE ")]
        return {case["name"]: case for case in map(json.loads, lines)}
