"""--fused-optimizer in PyTorch."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def is_fusable(optimizer: "Any") -> bool:
    return all(
        "fused" in group and group["fused"] is None and group.get("foreach") is None
        for group in optimizer.param_groups
    )
