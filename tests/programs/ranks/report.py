"""Says which cards CUDA shows this rank. Arguments: DIRECTORY [--kill-rank-1|--pick-by-mpi]"""

import ctypes
import json
import os
import signal
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[3] / "checks"))
DIRECTORY = Path(sys.argv[1])


def launcher_value(*names):
    return next(int(os.environ[name]) for name in names if name in os.environ)


def world_rank():
    return launcher_value("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")


def report_and_stay(rank, **facts):
    draft = DIRECTORY / f"{rank}.draft"
    draft.write_text(json.dumps({"rank": rank, "port": os.environ.get("MASTER_PORT"), **facts}))
    draft.rename(draft.with_suffix(".json"))
    deadline = time.monotonic() + 280
    while DIRECTORY.exists() and not (DIRECTORY / "go").exists() and time.monotonic() < deadline:
        time.sleep(0.05)


def local_rank_from_mpi():
    """As Horovod finds it: from Open MPI's library, and from no variable."""
    mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    world, no_info = (
        ctypes.byref(ctypes.c_char.in_dll(mpi, f"ompi_mpi_{name}"))
        for name in ("comm_world", "info_null")
    )
    local, rank = ctypes.c_void_p(), ctypes.c_int()
    assert mpi.MPI_Init(None, None) == 0
    mpi.MPI_Comm_split_type(world, 0, 0, no_info, ctypes.byref(local))
    mpi.MPI_Comm_rank(local, ctypes.byref(rank))
    assert mpi.MPI_Finalize() == 0
    return rank.value


if __name__ == "__main__":
    from cuda_client import Gpu

    mask = os.environ.get("CUDA_VISIBLE_DEVICES")
    uuids = Gpu().visible_uuids()
    if "--kill-rank-1" in sys.argv and world_rank() == 1:
        (DIRECTORY / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if "--pick-by-mpi" in sys.argv:
        uuids = [uuids[local_rank_from_mpi()]]
    report_and_stay(world_rank(), mask=mask, uuids=uuids, cpus=sorted(os.sched_getaffinity(0)))
