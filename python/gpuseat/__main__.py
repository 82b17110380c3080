"""`python -m gpuseat` becomes the gpuseat program, for when that is not on PATH."""

import os
import signal
import sys

from gpuseat._program import find_program

if __name__ == "__main__":
    program = find_program()
    # Python ignores these, and a job would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(program, [program, *sys.argv[1:]])
    except OSError as error:
        message = f"gpuseat: cannot run {program}: {error.strerror}; reinstall gpuseat"
        print(message, file=sys.stderr)
        sys.exit(125)
