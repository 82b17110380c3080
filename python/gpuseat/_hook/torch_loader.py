"""--loader-workers in PyTorch."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def could_take_workers(loader: "Any") -> bool:
    torch: Any = sys.modules["torch"]
    is_iterable = isinstance(loader.dataset, torch.utils.data.IterableDataset)
    return loader.num_workers == 0 and not is_iterable
