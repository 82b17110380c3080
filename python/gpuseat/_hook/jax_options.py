"""The tuning options in JAX."""

import os

from .common import mixed_dtype, notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


DETERMINISTIC_XLA = "--xla_gpu_deterministic_ops"


def set_up_jax(jax: "Any") -> None:
    # Many scripts assign XLA_FLAGS for some other purpose before the import.
    flags = os.environ.get("XLA_FLAGS", "").strip()
    is_lost = DETERMINISTIC_XLA not in flags and flags[:2] in ("", "--")
    if os.environ.get("GPUSEAT_REPEATABLE") and is_lost:
        # In front, as XLA stops reading at a word that is no flag.
        os.environ["XLA_FLAGS"] = f"{DETERMINISTIC_XLA}=true {flags}".strip()
    if mixed_dtype():
        notice(
            "jax",
            "JAX and Flax stay in float32, as they have no safe switch: only Keras's layers, and "
            f"arrays that the script casts to GPUSEAT_MIXED_DTYPE, compute in {mixed_dtype()}",
        )
