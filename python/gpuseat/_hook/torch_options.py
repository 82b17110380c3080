"""The tuning options in PyTorch."""

import os

from .common import mixed_dtype, notice, wants_tf32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def set_up_torch(torch: "Any") -> None:
    if wants_tf32() is not None:
        in_matmul = os.environ.get("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE") == "1"
        switches = [(torch.backends.cudnn, wants_tf32()), (torch.backends.cuda.matmul, in_matmul)]
        for backend, wanted in switches:
            # One that is set no longer follows the script's torch.backends.fp32_precision.
            if backend.allow_tf32 != wanted:
                backend.allow_tf32 = wanted
    if mixed_dtype():
        if hasattr(torch, "set_autocast_dtype"):
            torch.set_autocast_dtype("cuda", getattr(torch, mixed_dtype()))
        else:
            torch.set_autocast_gpu_dtype(getattr(torch, mixed_dtype()))
        notice(
            "torch",
            "PyTorch has no safe switch for mixed precision: only code under "
            f"torch.autocast('cuda'), and Keras's layers, compute in {mixed_dtype()}",
        )
    if os.environ.get("GPUSEAT_REPEATABLE"):
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.deterministic = True
