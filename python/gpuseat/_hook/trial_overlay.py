"""A harmless trial's view of the files: the real ones, under those that it has written.

What it writes to /a/b goes to files/a/b in the scratch directory, and what it deletes is only
marked as hidden. All of this is kept in files, so the trial's processes share one view.
src/job/trial.cpp reads the marks `own` and `partial` when the trial has ended.
"""

import errno
import functools
import os
import posix
import stat
from io import FileIO

from . import trial_caches as caches
from .trial_plan import SCRATCH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# This module calls `posix`, whose functions stay as they are when those of `os` are replaced.
_SCRATCH = os.path.realpath(SCRATCH)
_COPIES = _SCRATCH + "/files"
_UNCOVERED = ("/dev/", "/proc/", "/sys/", _SCRATCH + "/")
_MOST_LINKS = 40


def _exists(path: str) -> bool:
    return posix.access(path, os.F_OK, follow_symlinks=False)


def _is_directory(path: str) -> bool:
    return _exists(path) and stat.S_ISDIR(posix.lstat(path).st_mode)


def _make_directories(path: str) -> None:
    if not _exists(path):
        _make_directories(os.path.dirname(path))
        try:
            posix.mkdir(path)
        except FileExistsError:  # another rank was quicker
            return


def _mark(path: str, kind: str) -> None:
    _make_directories(os.path.dirname(f"{_SCRATCH}/marks{path}"))
    FileIO(f"{_SCRATCH}/marks{path}.{kind}~", "w").close()


def _is_marked(path: str, kind: str) -> bool:
    return _exists(f"{_SCRATCH}/marks{path}.{kind}~")


def as_seen(path: str) -> str:
    """The name that a copy stands for."""
    return path[len(_COPIES) :] if path.startswith(_COPIES + "/") else path


def _place(path: str) -> str:
    """Where a resolved path is read from. For one that is hidden, nothing is there."""
    copy = _COPIES + path
    if _is_marked(path, "hidden") or (_exists(copy) and not _is_directory(path)):
        return copy
    return path


def _resolve(path: str, follow: bool, links: int = 0) -> "tuple[str, bool]":
    """Like realpath() in the trial's view. Also says whether the way there led through a copy."""
    folder, name = os.path.split(path.rstrip("/"))
    if not name:
        return "/", False
    folder, is_indirect = _resolve_folder(folder, links)
    path = os.path.normpath(os.path.join(folder, name))
    if path == _COPIES:
        return "/", True
    if not follow or path.startswith(_UNCOVERED) or links > _MOST_LINKS:
        return path, is_indirect
    place = _place(path)
    try:
        target = posix.readlink(place)
    except OSError:
        return path, is_indirect
    found, more = _resolve(os.path.join(folder, target), True, links + 1)
    return found, is_indirect or more or place != path


@functools.lru_cache(4096)
def _resolve_folder(folder: str, links: int) -> "tuple[str, bool]":
    return _resolve(folder, True, links)


class File:
    """A path that the script has named."""

    def __init__(self, given: "Any", follow: bool = True, dir_fd: "int | None" = None) -> None:
        self._given = given
        name = os.fsdecode(given)
        if not name.startswith("/"):
            start = posix.getcwd() if dir_fd is None else posix.readlink(f"/proc/self/fd/{dir_fd}")
            name = os.path.join(start, name)
        self.path, self._is_indirect = _resolve(name, follow)
        self._copy = _COPIES + self.path
        self._is_covered = bool(os.fspath(given)) and not f"{self.path}/".startswith(_UNCOVERED)

    def _spelled(self, place: str) -> "Any":
        if place == self.path and not self._is_indirect:
            return self._given
        return os.fsencode(place) if isinstance(self._given, bytes) else place

    def for_reading(self) -> "Any":
        return self._spelled(_place(self.path) if self._is_covered else self.path)

    def copy_if_with(self, ending: str) -> "Any":
        """For a reader of a whole directory, or of the files that start with a prefix."""
        return self._spelled(self._copy if _exists(self._copy + ending) else self.path)

    def is_changed(self) -> bool:
        return self._is_covered and (_exists(self._copy) or _is_marked(self.path, "hidden"))

    def names(self) -> "list[str]":
        """Of a directory that is changed."""
        names = set(posix.listdir(_place(self.path)))
        names.update(posix.listdir(self._copy) if _is_directory(self._copy) else ())
        return sorted(name for name in names if _exists(_place(os.path.join(self.path, name))))

    def is_free(self) -> bool:
        """Whether the real file may be changed."""
        if self.is_changed():
            return False
        entry = caches.temporary_entry(self.path)
        if not self._is_covered or _is_marked(entry, "temporary") or _is_marked(self.path, "made"):
            return True
        if _exists(self.path):
            mode = posix.lstat(self.path).st_mode
            is_stream = not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode))
            return is_stream or caches.is_library_filling()
        if entry == self.path and caches.is_tempfile_calling():
            _mark(self.path, "temporary")
        elif caches.looks_like_cache(self.path):
            _mark(self.path, "made")
            if not caches.is_library_filling():
                _mark(self.path, "own")
        else:
            return caches.is_library_filling()
        return True

    def for_writing(self, keeps_content: bool = False) -> "Any":
        if not self.is_free():
            return self.for_copy(keeps_content)
        folder = os.path.dirname(self.path)
        if self._is_covered and _is_directory(_place(folder)):
            _make_directories(folder)  # it may so far exist only as a copy
        return self._spelled(self.path)

    def for_copy(self, keeps_content: bool = False) -> "Any":
        """For a write that must not be real, even in a cache."""
        if not self._is_covered:
            return self._spelled(self.path)
        if cache := caches.cache_holding(self.path):
            _mark(cache, "partial")
        folder = os.path.dirname(self.path)
        if _is_directory(_place(folder)):
            _make_directories(_COPIES + folder)
        if _place(self.path) == self.path and _exists(self.path):
            self._copy_up(keeps_content)
        return self._spelled(self._copy)

    def _copy_up(self, keeps_content: bool) -> None:
        mode = posix.lstat(self.path).st_mode
        if stat.S_ISDIR(mode):
            _make_directories(self._copy)
        elif keeps_content:
            import shutil
            from _thread import get_ident

            partial = f"{_SCRATCH}/partial-{os.getpid()}-{get_ident()}"
            shutil.copy2(self.path, partial, follow_symlinks=False)
            posix.rename(partial, self._copy)

    def _hide(self) -> None:
        if _exists(self.path):
            _make_directories(os.path.dirname(self._copy))  # its listing has changed
            _mark(self.path, "hidden")

    def _error(self, code: int) -> OSError:
        return OSError(code, os.strerror(code), self._given)

    def check_is_new(self) -> None:
        _resolve_folder.cache_clear()
        if _exists(_place(self.path)):
            raise self._error(errno.EEXIST)

    def remove(self, is_directory: bool) -> None:
        remove = posix.rmdir if is_directory else posix.unlink
        _resolve_folder.cache_clear()
        place = _place(self.path)
        if not _exists(place):
            raise self._error(errno.ENOENT)
        if self.is_free():
            return remove(self.path)
        if _is_directory(place) != is_directory:
            raise self._error(errno.ENOTDIR if is_directory else errno.EISDIR)
        if is_directory and self.names():
            raise self._error(errno.ENOTEMPTY)
        self._hide()
        if _exists(self._copy):
            remove(self._copy)

    def _take_over(self) -> None:
        """Leaves all that is at or under this path in its copy alone."""
        self.for_copy(keeps_content=True)
        for name in self.names() if _is_directory(self._copy) else ():
            File(os.path.join(self.path, name), follow=False)._take_over()
        self._hide()

    def move(self, to: "File") -> None:
        _resolve_folder.cache_clear()
        if not _exists(_place(self.path)):
            raise self._error(errno.ENOENT)
        if _is_directory(_place(to.path)) and to.path != self.path and to.names():
            raise to._error(errno.ENOTEMPTY)
        if not self.is_free():
            self._take_over()
            posix.rename(self._copy, to.for_copy())
        elif to.is_free():
            to.for_writing()
            posix.rename(self.path, to.path)
        else:
            self._move_out(to.for_copy())

    def _move_out(self, copy: "Any") -> None:
        """The scratch directory may be on another file system."""
        import shutil

        if _is_directory(self.path):
            shutil.copytree(self.path, os.fsdecode(copy), symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(self.path)
        else:
            shutil.copy2(self.path, os.fsdecode(copy), follow_symlinks=False)
            posix.unlink(self.path)
