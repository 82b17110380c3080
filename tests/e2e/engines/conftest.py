import ctypes
import os
import socket
import subprocess

import pytest
from engines import ISLANDS
from lab import require_root

NAMESPACES = {"net": 0x40000000, "uts": 0x04000000}


@pytest.fixture(autouse=True)
def only_loopback():
    """Engines listen on every address, so they get a network that has no other."""
    require_root()
    libc = ctypes.CDLL(None)
    before = {
        flag: os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name, flag in NAMESPACES.items()
    }
    assert libc.unshare(sum(before)) == 0
    try:
        socket.sethostname("localhost")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        yield
    finally:
        for flag, descriptor in before.items():
            assert libc.setns(descriptor, flag) == 0
            os.close(descriptor)


@pytest.fixture
def make_islands(make_lab):
    """Eight cards in two NVLink groups of four."""

    def make(*faults):
        lab = make_lab(ISLANDS, *faults)
        lab.env |= {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
            "TMPDIR": str(lab.directory),
        }
        return lab

    return make


@pytest.fixture
def islands(make_islands):
    return make_islands()
