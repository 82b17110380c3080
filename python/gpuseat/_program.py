"""Runs the gpuseat program, which makes every decision, and reads its answer."""

from __future__ import annotations

import os
import stat
import sys

from gpuseat._errors import Error, NoGpuError, RequestError, SeatTimeoutError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ERRORS = {"request": RequestError, "no_gpu": NoGpuError, "timeout": SeatTimeoutError}
_PARTS = ("cause", "remedy", "diagnosis", "alternative")
_SIGKILL = 9

# Taken now, as a reinstall may move this file.
_SITE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
_PACKAGE = os.stat(os.path.dirname(__file__) if os.path.exists(__file__) else "/")  # or in a zip


def _could_be_a_strangers(prefix: str) -> bool:
    """Whether bin/gpuseat could come from a user who has no hand in this package."""
    owners = (0, os.geteuid(), _PACKAGE.st_uid)
    parent = os.stat(prefix)
    for path in (f"{prefix}/bin", f"{prefix}/bin/gpuseat"):
        if parent.st_mode & stat.S_ISVTX and os.lstat(path).st_uid not in owners:
            return True
        if _is_open(parent):
            return True
        parent = os.stat(path)
    return _is_open(parent)


def _is_open(status: os.stat_result) -> bool:
    """To everybody, and more so than the package, which on a Windows drive is open too."""
    return (status.st_mode & ~_PACKAGE.st_mode) & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH


def find_program() -> str:
    """The one installed with this package, whose environment need not be activated."""
    # The layouts of pip's --target, of a prefix or a virtual environment, and of --editable.
    prefixes = [_SITE, sys.prefix]
    if _SITE.endswith(("/site-packages", "/dist-packages")):
        prefixes.insert(1, os.path.normpath(f"{_SITE}/../../.."))
    for prefix in prefixes:
        if os.access(f"{prefix}/bin/gpuseat", os.X_OK) and not _could_be_a_strangers(prefix):
            return f"{prefix}/bin/gpuseat"
    return "gpuseat"


def _with_parts(error: Error, fields: dict[str, Any]) -> Error:
    vars(error).update({name: fields.get(name) for name in _PARTS})
    return error


class Program:
    """A running command. It uses posix_spawn, as importing `subprocess` takes longer than it."""

    def __init__(self, *arguments: str) -> None:
        program = find_program()
        reader, writer = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, writer, stream) for stream in (1, 2)]
        try:
            self._pid: int | None = os.posix_spawnp(
                program, [program, *arguments], os.environ, file_actions=actions
            )
        except OSError as error:
            os.close(reader)
            raise Error(f"cannot run {program}: {error.strerror}; reinstall gpuseat") from None
        finally:
            os.close(writer)
        self._reader = reader

    def answer(self) -> dict[str, Any]:
        """Waits for the JSON object. Notices go to sys.stderr, where a notebook shows them."""
        with open(self._reader, encoding="utf-8", errors="replace") as output:
            import json  # while the program starts

            for line in output:
                if line.startswith('{"schema"'):
                    fields: dict[str, Any] = json.loads(line)
                    if error := fields.get("error"):
                        raise _with_parts(
                            _ERRORS.get(error["kind"], Error)(error["message"]), error
                        )
                    return fields
                if sys.stderr is not None:
                    print(line, end="", file=sys.stderr, flush=True)
        raise Error("the gpuseat program ended without an answer; was it killed?")

    def is_running(self) -> bool:
        """False also in a forked child, whose program it is not."""
        return self._still_runs_after_wait(os.WNOHANG)

    def stop(self) -> None:
        if self.is_running() and self._pid is not None:
            os.kill(self._pid, _SIGKILL)
            self._still_runs_after_wait(0)

    def _still_runs_after_wait(self, options: int) -> bool:
        try:
            if self._pid is not None and os.waitpid(self._pid, options)[0] == 0:
                return True
        except ChildProcessError:
            pass
        self._pid = None  # the number may be reused from now on
        return False


def ask(*arguments: str) -> dict[str, Any]:
    """The answer of a command that then ends."""
    program = Program(*arguments, "--json")
    try:
        return program.answer()
    finally:
        program.stop()
