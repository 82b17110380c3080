"""Reads the one key of MLTK's user settings that matters here, with no YAML library."""

from __future__ import annotations

import os
import re
from pathlib import Path

# The key's line, and the indented lines or list items that continue it.
_ENTRY = re.compile(r"""^["']?cuda_visible_devices["']?[ \t]*:(.*(?:\n(?:[ \t].*|- .*|))*)""", re.M)


def configured_devices() -> str | None:
    """The value as a comma-separated list; None if it is not set."""
    path = os.environ.get("MLTK_USER_SETTINGS_PATH") or "~/.mltk/user_settings.yaml"
    try:
        text = Path(os.path.expanduser(path)).read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return None
    entry = _ENTRY.search(re.sub(r"(?m)(^|[ \t])#.*", "", text))
    if entry is None or entry[1].strip() in ("", "~", "null"):
        return None
    return ",".join(word for word in re.split(r"""[\s,"'\[\]]+""", entry[1]) if word.strip("-"))
