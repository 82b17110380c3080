"""Leads Python's own file functions through a harmless trial's overlay."""

import builtins
import functools
import io
import os
import stat
import sys

from .trial_overlay import File, as_seen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Callable


class Builtin:
    """Like a built-in function, it takes no `self` when a class keeps it, as pathlib's do."""

    def __init__(self, original: "Any", replacement: "Callable[..., Any]") -> None:
        functools.update_wrapper(self, original)
        self.__module__ = "io" if original is io.open else "os"
        self._call = functools.partial(replacement, original)

    def __call__(self, *args: "Any", **kwargs: "Any") -> "Any":
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


def is_path(value: "Any") -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


def named(path: "Any", options: "dict[str, Any]", follow: bool = True) -> File:
    return File(path, options.get("follow_symlinks", follow), options.get("dir_fd"))


def open_file(call: "Any", file: "Any", mode: str = "r", *args: "Any", **kwargs: "Any") -> "Any":
    # An opener calls os.open() itself, and tempfile gives one with the name of a directory.
    if is_path(file) and not kwargs.get("opener"):
        if set(mode).isdisjoint("wax+"):
            file = File(file).for_reading()
        else:
            file = File(file).for_writing(keeps_content="w" not in mode)
    return call(file, mode, *args, **kwargs)


def open_descriptor(call: "Any", path: "Any", flags: int, *args: "Any", **kwargs: "Any") -> "Any":
    file = named(path, kwargs, follow=not flags & os.O_NOFOLLOW)
    writes = flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC)
    if not writes or flags & os.O_DIRECTORY:  # with O_TMPFILE, the file gets no name
        return call(file.for_reading(), flags, *args, **kwargs)
    is_emptied = flags & os.O_TRUNC and flags & os.O_CREAT and not flags & os.O_EXCL
    return call(file.for_writing(keeps_content=not is_emptied), flags, *args, **kwargs)


def look(call: "Any", path: "Any", *args: "Any", **kwargs: "Any") -> "Any":
    if is_path(path):
        path = named(path, kwargs, call.__name__ not in ("lstat", "readlink")).for_reading()
    return call(path, *args, **kwargs)


def change(call: "Any", path: "Any", *args: "Any", **kwargs: "Any") -> "Any":
    if is_path(path):
        path = named(path, kwargs).for_writing(keeps_content=True)
    return call(path, *args, **kwargs)


def new(path: "Any", dir_fd: "int | None") -> File:
    file = File(path, False, dir_fd)
    file.check_is_new()
    return file


def make_directory(call: "Any", path: "Any", *args: "Any", **kwargs: "Any") -> None:
    call(new(path, kwargs.get("dir_fd")).for_writing(), *args, **kwargs)


def make_symlink(call: "Any", src: "Any", dst: "Any", *args: "Any", **kwargs: "Any") -> None:
    call(src, new(dst, kwargs.get("dir_fd")).for_writing(), *args, **kwargs)


def make_link(call: "Any", src: "Any", dst: "Any", **kwargs: "Any") -> None:
    """A copy must never be a second name of a real file."""
    source, link = File(src, True, kwargs.get("src_dir_fd")), new(dst, kwargs.get("dst_dir_fd"))
    if source.is_free() and link.is_free():
        call(source.for_reading(), link.for_writing(), **kwargs)
    else:
        call(source.for_copy(keeps_content=True), link.for_copy(), **kwargs)


def remove(call: "Any", path: "Any", **kwargs: "Any") -> None:
    named(path, kwargs, follow=False).remove(is_directory=call.__name__ == "rmdir")


def rename(call: "Any", src: "Any", dst: "Any", **kwargs: "Any") -> None:
    File(src, False, kwargs.get("src_dir_fd")).move(File(dst, False, kwargs.get("dst_dir_fd")))


class Entry:
    """Stands in for os.DirEntry."""

    def __init__(self, folder: "Any", name: "Any") -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> "Any":
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino

    def is_symlink(self) -> bool:
        return os.path.lexists(self.path) and stat.S_ISLNK(os.lstat(self.path).st_mode)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())


class Entries:
    """Stands in for what os.scandir() returns."""

    def __init__(self, folder: "Any", names: "list[Any]") -> None:
        self._entries = (Entry(folder, name) for name in names)

    def __iter__(self) -> "Iterator[Entry]":
        return self

    def __next__(self) -> Entry:
        return next(self._entries)

    def __enter__(self) -> "Entries":
        return self

    def close(self, *_: object) -> None:
        self._entries.close()

    __exit__ = close


def list_directory(call: "Any", path: "Any" = None) -> "Any":
    path = "." if path is None else path
    if not is_path(path):
        return call(path)
    folder, path = File(path), os.fspath(path)
    if not folder.is_changed() and folder.for_reading() == path:
        return call(path)
    names = [os.fsencode(name) if isinstance(path, bytes) else name for name in folder.names()]
    return names if call.__name__ == "listdir" else Entries(path, names)


def install() -> None:
    builtins.open = io.open = Builtin(io.open, open_file)
    replacements: dict[str, Callable[..., Any]] = {
        "open": open_descriptor,
        "stat lstat access readlink chdir statvfs listxattr getxattr": look,
        "chmod chown utime truncate setxattr": change,
        "mkdir": make_directory,
        "symlink": make_symlink,
        "link": make_link,
        "remove unlink rmdir": remove,
        "rename replace": rename,
        "listdir scandir": list_directory,
        "getcwd": lambda call: as_seen(call()),
    }
    for names, replacement in replacements.items():
        for name in filter(vars(os).__contains__, names.split()):
            original = getattr(os, name)
            setattr(os, name, Builtin(original, replacement))
            if original in os.supports_follow_symlinks:
                os.supports_follow_symlinks.add(getattr(os, name))
    # Not being in os.supports_dir_fd, they make rmtree() go by names, which the overlay can list.
    if shutil := sys.modules.get("shutil"):
        vars(shutil)["_use_fd_functions"] = False
