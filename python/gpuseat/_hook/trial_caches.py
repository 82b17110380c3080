"""Tells a trial's writes to a cache, which are real, from its results, which are not."""

import os
import re
import sys

# Whatever these write is a download or compiled code, wherever it goes.
_FILLERS = re.compile(
    r"(datasets|evaluate\.loading|huggingface_hub\.(file_download|_snapshot_download)"
    r"|transformers\.dynamic_module_utils|tensorflow_datasets|tensorflow_hub|kagglehub|gdown|pooch"
    r"|(sklearn|torchvision|torchaudio|torchtext|torch_geometric)\.datasets|nltk\.downloader"
    r"|(tf_)?keras(\.src)?\.(datasets|utils\.data_utils)|torch\.(hub|_inductor|utils\.cpp_extension)"
    r"|torch\._dynamo\.(convert_frame|pgo)|torch\._functorch\._aot_autograd\.autograd_cache"
    r"|triton|numba|cupy|jax\._src\.(compilation_cache|lru_cache))(\.|$)"
)
_FILLING_FUNCTIONS = (("keras.src.utils.file_utils", "get_file"), ("urllib.request", "urlretrieve"))
_SAVING_FUNCTION = re.compile("checkpoint|save_(pretrained|model|state|weights)", re.I)
_RESULT = re.compile(
    r"checkpoint|ckpt|model|weights|epoch|step|best|last|snapshot|optim|tfevents|\.keras$"
    r"|\.log$|^(run|log|output|result|experiment)s?$",
    re.I,
)
_WEIGHTS = re.compile(r"\.(pt|pth|h5|safetensors|msgpack|pkl|onnx)$")
_DATA = re.compile(r"data|datasets?|downloads?", re.I)

_START = os.getcwd()
_TEMPORARY = {os.path.realpath(os.environ.get("TMPDIR") or "/tmp"), "/tmp", "/var/tmp"}


def _callers() -> "list[tuple[str, str]]":
    """The module and name of each function on the stack."""
    found, frame = [], sys._getframe().f_back
    while frame is not None:
        found.append((str(frame.f_globals.get("__name__")), frame.f_code.co_name))
        frame = frame.f_back
    return found


def is_library_filling() -> bool:
    # A project may have a package of its own called `datasets`.
    return any(
        (_FILLERS.match(module) or (module, name) in _FILLING_FUNCTIONS) and _is_installed(module)
        for module, name in _callers()
    )


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    own = (f"{_START}/", f"{sys.path[0] or _START}/")
    return "-packages/" in file or not file.startswith(own)


def temporary_entry(path: str) -> str:
    """The entry of a temporary directory that is `path` or holds it, if any."""
    roots = [root for root in _TEMPORARY if path.startswith(root + "/")]
    root = max(roots, key=len, default="")
    return root and f"{root}/{path[len(root) + 1 :].partition('/')[0]}"


def is_tempfile_calling() -> bool:
    return any(module == "tempfile" for module, _ in _callers())


def _split(path: str) -> "tuple[str, list[str]]":
    """The names of the working directory and its parents, or of a mount, say nothing."""
    shared = os.path.commonpath([path, _START])
    parts = path[len(shared) :].strip("/").split("/")
    return (shared + parts[0], parts[1:]) if shared == "/" else (shared, parts)


def cache_holding(path: str) -> str:
    """The outermost directory, or the file itself, whose name or place suggests a cache."""
    start, parts = _split(path)
    for count, part in enumerate(parts, 1):
        if "cache" in part.lower() or _DATA.fullmatch(part):
            return os.path.join(start, *parts[:count])
    # A temporary directory in which the script runs, or which it is given, holds its results.
    entry = temporary_entry(path)
    is_own = f"{entry}/".startswith(_START + "/") or f"{_START}/".startswith(entry + "/")
    return "" if is_own or any(entry in word for word in sys.argv) else entry


def looks_like_cache(path: str) -> bool:
    """For a file that does not exist yet."""
    _, parts = _split(path)
    if any(map(_RESULT.search, parts)) or any(_SAVING_FUNCTION.search(n) for _, n in _callers()):
        return False
    if _WEIGHTS.search(path):
        return any("cache" in part.lower() for part in parts)
    return bool(cache_holding(path))
