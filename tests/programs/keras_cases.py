"""Runs many cases in one process, as importing a framework takes seconds."""

import sys
import traceback


def run_cases(cases, before_each):
    """Runs those that the command line names after its first argument, or else all."""
    failures = 0
    for case in cases:
        if sys.argv[2:] and case.__name__ not in sys.argv[2:]:
            continue
        before_each()
        try:
            case()
            print(case.__name__, "ok")
        except Exception:
            failures += 1
            print(case.__name__, "failed:", traceback.format_exc())
    sys.exit(1 if failures else 0)
