"""Leads the libraries that open files in native code through a harmless trial's overlay."""

import os
import sys

from .trial_files import is_path
from .trial_overlay import File
from .trial_plan import around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Route = Callable[[Any], Any]


def read(path: "Any") -> "Any":
    return File(path).for_reading()


def written(path: "Any") -> "Any":
    return File(path).for_writing()


def never_real(path: "Any") -> "Any":
    """For a writer that makes several files, and the directories above them."""
    copy = File(path).for_copy()
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    # A checkpoint's prefix may be a directory's name and a slash.
    return os.path.join(copy, copy[:0]) if os.fsdecode(path).endswith("/") else copy


def read_if_with(ending: str) -> "Route":
    def route(path: "Any") -> "Any":
        slash = "/" if os.fsdecode(path).endswith("/") and ending[:1] == "." else ""
        found = File(path).copy_if_with(slash + ending)
        return found if found is path else os.fsdecode(found) + slash

    return route


def routing(*routes: "tuple[str, int, str, Route]") -> "Callable[[Any], None]":
    """Each names a function of the module, and the position and keyword of its path."""

    def redirect(owner: "Any", name: str, position: int, keyword: str, route: "Route") -> None:
        @around(owner, name)
        def call_routed(call: "Any", *args: "Any", **kwargs: "Any") -> "Any":
            if len(args) > position and is_path(args[position]):
                args = (*args[:position], route(args[position]), *args[position + 1 :])
            elif is_path(kwargs.get(keyword)):
                kwargs[keyword] = route(kwargs[keyword])
            return call(*args, **kwargs)

    def prepare(module: "Any") -> None:
        for name, position, keyword, route in routes:
            class_name, _, name = name.rpartition(".")
            owner = getattr(module, class_name) if class_name else module
            redirect(owner, name, position, keyword, route)

    return prepare


def set_up_h5py(files: "Any") -> None:
    @around(files, "make_fid")
    def open_file(call: "Any", name: "Any", mode: str, *args: "Any", **kwargs: "Any") -> "Any":
        file = File(name)
        name = file.for_reading() if mode == "r" else file.for_writing(keeps_content=mode != "w")
        return call(name, mode, *args, **kwargs)


def database(name: "Any") -> "Any":
    if os.fsdecode(name) in ("", ":memory:") or os.fsdecode(name).startswith("file:"):
        return name
    return File(name).for_writing(keeps_content=True)


def set_up_gfile(native: "Any") -> None:
    """tf.io.gfile. A URL counts as a relative path: it is read for real until it is written."""
    import glob
    import shutil

    def errors() -> "Any":
        return sys.modules["tensorflow.python.framework.errors_impl"]

    def in_python(name: str, function: "Callable[..., object]") -> None:
        def call(*args: "Any") -> None:
            try:
                function(*(os.fsdecode(arg) if is_path(arg) else arg for arg in args))
            except OSError as error:
                kinds = {FileNotFoundError: "NotFound", FileExistsError: "AlreadyExists"}
                kind = kinds.get(type(error), "FailedPrecondition")
                if kind != "NotFound" or b"://" not in os.fsencode(args[0]):
                    raise getattr(errors(), kind + "Error")(None, None, str(error)) from None

        setattr(native, name, call)

    def make_parent_if_remote(path: "Any") -> None:
        if "://" in os.fsdecode(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)

    def replacing(transfer: "Callable[[str, str], object]") -> "Callable[[str, str, bool], None]":
        def call(source: str, target: str, overwrite: bool) -> None:
            if not overwrite:
                File(target).check_is_new()
            make_parent_if_remote(target)
            transfer(source, target)

        return call

    def delete_tree(path: str) -> None:
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.remove(path)

    copy_file = native.CopyFile
    in_python("CopyFile", replacing(lambda old, new: copy_file(read(old), written(new), True)))
    in_python("RenameFile", replacing(shutil.move))
    in_python("DeleteFile", os.remove)
    in_python("DeleteRecursively", delete_tree)
    for name in ("CreateDir", "RecursivelyCreateDir"):
        in_python(name, lambda path: os.makedirs(path or ".", exist_ok=True))
    readers = ("FileExists", "IsDirectory", "Stat", "BufferedInputStream")
    routing(*((name, 0, "", read) for name in readers))(native)

    @around(native, "WritableFile")
    def open_file(call: "Any", path: bytes, mode: bytes) -> "Any":
        make_parent_if_remote(path)
        return call(File(path).for_writing(keeps_content=b"w" not in mode), mode)

    @around(native, "GetChildren")
    def children(call: "Any", path: bytes) -> "Any":
        return os.listdir(path) if File(path).is_changed() and os.path.isdir(path) else call(path)

    @around(native, "GetMatchingFiles")
    def matches(call: "Any", pattern: bytes) -> "Any":
        return (b"://" in pattern and call(pattern)) or glob.glob(pattern)


def set_up_checkpoints(module: "Any") -> None:
    routing(("TrackableSaver.restore", 1, "save_path", _CHECKPOINT))(module)

    @around(module.TrackableSaver, "save")
    def save(call: "Any", saver: "Any", file_prefix: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if not is_path(file_prefix):
            return call(saver, file_prefix, *args, **kwargs)
        call(saver, never_real(file_prefix), *args, **kwargs)
        # The name goes into the `checkpoint` file, so it must be the one that the script knows.
        number = args[0] if args else kwargs.get("checkpoint_number")
        return os.fsdecode(file_prefix) + (f"-{number}" if number else "")


_CHECKPOINT = read_if_with(".index")
_SAVED_MODEL = read_if_with("/saved_model.pb")

# Each is patched before its package gives it a public name.
AFTER_IMPORT: "dict[str, Callable[[Any], None]]" = {
    "torch.serialization": routing(("save", 1, "f", written), ("load", 0, "f", read)),
    "torch.jit._serialization": routing(("load", 0, "f", read)),
    "torch.jit._script": routing(("RecursiveScriptModule.save", 1, "f", written)),
    "torch.export": routing(("save", 1, "f", written), ("load", 0, "f", read)),
    "tokenizers": routing(
        ("Tokenizer.save", 1, "path", written), ("Tokenizer.from_file", 0, "path", read)
    ),
    "tokenizers.models": routing(("Model.save", 1, "folder", never_real)),
    "safetensors": routing(
        ("serialize_file", 1, "filename", written), ("safe_open", 0, "filename", read)
    ),
    "h5py._hl.files": set_up_h5py,
    "sqlite3.dbapi2": routing(("connect", 0, "database", database)),
    "cv2": routing(("imwrite", 0, "filename", written)),
    "tensorflow.python.lib.io.file_io": lambda module: set_up_gfile(module._pywrap_file_io),
    "tensorflow.python.checkpoint.checkpoint": set_up_checkpoints,
    "tensorflow.python.training.saver": routing(
        ("Saver.save", 2, "save_path", never_real), ("Saver.restore", 2, "save_path", _CHECKPOINT)
    ),
    "tensorflow.python.training.py_checkpoint_reader": routing(
        ("NewCheckpointReader", 0, "filepattern", _CHECKPOINT)
    ),
    "tensorflow.python.saved_model.save": routing(
        ("save_and_return_nodes", 1, "export_dir", never_real)
    ),
    "tensorflow.python.saved_model.load": routing(("load_partial", 0, "export_dir", _SAVED_MODEL)),
    "tensorflow.python.ops.summary_ops_v2": routing(
        ("create_file_writer_v2", 0, "logdir", never_real),
        ("create_file_writer", 0, "logdir", never_real),
    ),
    "orbax.checkpoint._src.serialization.tensorstore_utils": routing(
        ("build_kvstore_tspec", 0, "directory", read)
    ),
}
