"""Runs each case in a child of its own, so that a framework is imported only once."""

import json
import os
import signal
import sys
import time
import traceback
from pathlib import Path


def run_cases(cases):
    """A case gets a function to call with each step's true loss."""
    for name in sys.argv[1:]:
        seen = Path(f"{os.environ['GPUSEAT_TRIAL_DIR']}/{name}.seen")
        seen.touch()
        child = os.fork()
        if child == 0:
            try:
                with seen.open("w", buffering=1) as file:
                    cases[name](lambda loss, file=file: print(float(loss), file=file))
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        path, report = seen.with_name(f"steps-{child}.json"), {}
        while not report.get("stopped"):
            assert os.waitpid(child, os.WNOHANG)[0] == 0, f"{name} was not stopped: {report}"
            time.sleep(0.01)
            report = json.loads(path.read_text()) if path.exists() else {}
        os.kill(child, signal.SIGTERM)
        os.waitpid(child, 0)
        losses = [float(word) for word in seen.read_text().split()]
        print("CASE", json.dumps({"name": name, "seen": losses, **report}))
