"""Packages from conda-forge, which signs none, so each is pinned by hash.

It needs no conda program. py-rattler, conda's own library, knows the channel's address and
downloads from it. The user's conda settings name any mirror, proxy and certificates.
"""

from __future__ import annotations

import asyncio
import hashlib
import importlib
import os
import platform
import sys
from pathlib import Path
from typing import Any

from libraries.pypi import pip
from libraries.work import Unavailable, Work, move_into

CHANNEL = "conda-forge"
# The last releases for Python 3.9.
TOOLS = """
py-rattler==0.25.0 \\
  --hash=sha256:b642304155f492c7dd3eb772df5e8e97942bff445ab8e343dc7a173e3efbfcf1 \\
  --hash=sha256:4520a66fa8d27d07e544275f76a3eef04e58ba83c37e505f6c2a5511837480ff
ruamel.yaml==0.19.1 \\
  --hash=sha256:27592957fedf6e0b62f281e96effd28043345e0e66001f97683aa9a40c667c93
"""


def pinned(name: str) -> dict[str, str]:
    """The paths in the channel of a library's packages, each with its SHA-256."""
    lines = Path(__file__).with_name("conda_forge.txt").read_text().splitlines()
    wanted = ([name, "any"], [name, platform.machine()])
    packages = {row[2]: row[3] for row in map(str.split, lines) if row[:2] in wanted}
    if not packages:
        raise Unavailable(f"no package of {name} is pinned for {platform.machine()}")
    return packages


def _setting_files() -> list[Path]:
    """Where conda and mamba look, weakest first."""
    variable = os.environ.get
    home = Path(os.path.expanduser("~"))
    places = [Path("/etc/conda"), Path("/var/lib/conda")]
    places += [Path(variable("CONDA_EXE", "/")).parent.parent]
    places += [Path(variable(name, "/")) for name in ("CONDA_ROOT", "MAMBA_ROOT_PREFIX")]
    places += [Path(variable("XDG_CONFIG_HOME", "/"), "conda"), home / ".config/conda"]
    places += [home / ".conda", home, Path(variable("CONDA_PREFIX", "/"))]
    files = [
        file
        for place in places
        for pattern in (".condarc", "condarc", "condarc.d/*.y*ml", ".mambarc")
        for file in sorted(place.glob(pattern))
    ]
    files += [Path(variable(name, "/")) for name in ("CONDARC", "MAMBARC")]
    return [file for file in files if os.path.isfile(file) and os.access(file, os.R_OK)]


def user_settings() -> dict[str, Any]:
    yaml = importlib.import_module("ruamel.yaml")
    settings: dict[str, Any] = {}
    for file in _setting_files():
        try:
            settings.update(yaml.YAML(typ="safe", pure=True).load(file) or {})
        except (yaml.YAMLError, ValueError, TypeError):
            raise Unavailable(f"{file} is not a valid file of conda settings") from None
    for key in ("channel_alias", "ssl_verify"):
        for prefix in ("CONDA", "MAMBA"):
            if value := os.environ.get(f"{prefix}_{key.upper()}"):
                settings[key] = value
    return settings


def mirrors(settings: dict[str, Any]) -> list[str]:
    """The addresses that the user has given for the channel."""
    found = list((settings.get("mirrored_channels") or {}).get(CHANNEL, []))
    for channel in settings.get("channels") or []:
        if "://" in channel and channel.rstrip("/").endswith(f"/{CHANNEL}"):
            found.append(channel)
    custom = (settings.get("custom_channels") or {}).get(CHANNEL)
    if server := custom or settings.get("channel_alias"):
        found.append(f"{server.rstrip('/')}/{CHANNEL}")
    return [os.path.expandvars(address) for address in found]


def _apply_network_settings(settings: dict[str, Any]) -> None:
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        if scheme in ("http", "https") and proxy:
            os.environ[f"{scheme}_proxy"] = os.environ[f"{scheme.upper()}_PROXY"] = proxy
    for bundle in (os.environ.get("REQUESTS_CA_BUNDLE"), settings.get("ssl_verify")):
        if isinstance(bundle, str) and os.path.isfile(os.path.expanduser(bundle)):
            os.environ["SSL_CERT_FILE"] = os.path.expanduser(bundle)


class Source:
    def __init__(self, work: Work) -> None:
        self.work = work
        tools = work.new_directory()
        pip(work, TOOLS, "install", "--only-binary=:all:", "--no-compile", "--target", tools)
        sys.path.insert(0, os.fspath(tools))
        settings = user_settings()
        _apply_network_settings(settings)
        rattler = importlib.import_module("rattler")
        self.archives = importlib.import_module("rattler.package_streaming")
        self.addresses = mirrors(settings) or [rattler.Channel(CHANNEL).base_url]
        self.client = rattler.Client.default_client(max_retries=2, timeout=120)

    def download(self, path: str, archive: Path) -> None:
        for address in self.addresses:
            url = f"{address.rstrip('/')}/{path}"
            try:
                if url.startswith("file://"):
                    archive.write_bytes(Path(url[len("file://") :]).read_bytes())
                else:
                    asyncio.run(self.archives.download_to_path(self.client, url, archive))
                return
            except Exception:  # py-rattler's have no common base, and may show a mirror's password
                continue
        raise Unavailable(f"cannot download {path}")

    def fetch(self, name: str) -> None:
        root = self.work.new_directory()
        for path, digest in pinned(name).items():
            archive = self.work.new_directory() / Path(path).name
            self.download(path, archive)
            if hashlib.sha256(archive.read_bytes()).hexdigest() != digest:
                raise Unavailable(f"{archive.name} does not have the SHA-256 that is pinned for it")
            unpacked = self.work.new_directory()
            if archive.suffix == ".conda":
                self.archives.extract(archive, unpacked)
            else:
                with archive.open("rb") as stream:
                    self.archives.extract_tar_bz2(stream, os.fspath(unpacked))
            move_into(root, unpacked.iterdir())
        self.work.keep(name, root, root.glob("info/licenses/*"))
