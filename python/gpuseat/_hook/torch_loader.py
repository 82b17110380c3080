"""--loader-workers in PyTorch.

The script's loader is not changed. Its iterator loads the first batch itself, to see whether that
is safe to do elsewhere, and then hands the same indices to workers. It can take over again at any
batch, so a worker's failure loses nothing.
"""

import functools
import io
import itertools
import multiprocessing
import os
import pickle
import shutil
import sys
import time
import weakref
from collections.abc import Iterator

import torch

from .common import notice
from .torch_values import SCALARS, fields_of, map_tensors, tensors_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

data = torch.utils.data
# Forked copies of these would share a file position, or draw the same numbers in every worker.
UNSHAREABLE_TYPES = {"Random", "RandomState", "Generator", "Connection", "Cursor", "socket"}
UNSHAREABLE_TYPES |= {"VideoCapture", "ZipFile", "TarFile"}
ITEMS_LOOKED_AT = 16
ELEMENTS_LOOKED_AT = 1024
BATCHES_PER_WORKER = 3  # two that are prefetched, and one in the making
REFUSED: "weakref.WeakSet[Any]" = weakref.WeakSet()
own_iterator = data.DataLoader._get_iterator


def parts_of(value: "Any", depth: int = 5) -> "Iterator[Any]":
    """The value and what it holds; of a long container, only the first items."""
    yield value
    if depth == 0 or isinstance(value, (torch.Tensor, *SCALARS)):
        return
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        held = list(itertools.islice(items, ITEMS_LOOKED_AT))
    else:
        held = list(fields_of(value).values())
    for item in held:
        yield from parts_of(item, depth - 1)


def sources_of(loader: "Any") -> "list[Any]":
    return [loader.dataset, getattr(loader.collate_fn, "__self__", loader.collate_fn)]


def state_of(sources: "list[Any]") -> "list[Any]":
    """Equal for as long as nothing has visibly changed."""
    state: list[Any] = []
    array: Any = getattr(sys.modules.get("numpy"), "ndarray", ())
    for part in itertools.chain.from_iterable(map(parts_of, sources)):
        if isinstance(part, SCALARS):
            state.append(part)
        elif isinstance(part, torch.Tensor):
            state.append((id(part), part.is_inference() or part._version))
        elif isinstance(part, array) and part.flags.writeable:  # it counts no changes
            state.append((id(part), part.flat[:: part.size // ELEMENTS_LOOKED_AT + 1].tobytes()))
        else:
            state.append(len(part) if isinstance(part, (list, dict, set)) else id(part))
    return state


def why_no_workers(loader: "Any") -> "str | None":
    if isinstance(loader.dataset, data.IterableDataset):
        return "each worker would repeat an IterableDataset"
    if multiprocessing.current_process().daemon:
        return "a daemon process cannot start workers"
    for part in parts_of(sources_of(loader)):
        if isinstance(part, torch.Tensor) and (part.device.type != "cpu" or part.requires_grad):
            return "its data set holds tensors that are on the GPU or need gradients"
        if isinstance(part, torch.nn.Module) and any(each.is_cuda for each in part.parameters()):
            return "its data set holds a model on the GPU"
        if isinstance(part, (io.IOBase, Iterator)) or type(part).__name__ in UNSHAREABLE_TYPES:
            return f"its data set holds a {type(part).__name__}, which workers cannot share"
    return None


def could_take_workers(loader: "Any") -> bool:
    """Whether --loader-workers would try to give this loader workers."""
    is_standard = type(loader)._get_iterator is data.DataLoader._get_iterator
    is_open = is_standard and loader.num_workers == 0 and loader not in REFUSED
    return is_open and why_no_workers(loader) is None


def refuse(loader: "Any", why: str) -> None:
    REFUSED.add(loader)
    name = type(loader.dataset).__name__
    notice("torch-loader-" + name, f"--loader-workers leaves the loader of {name} alone: {why}")


class Measure(pickle.Pickler):
    """Pickles a batch as a worker would, but only counts its tensors' bytes."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.shared_bytes = 0

    def persistent_id(self, value: "Any") -> "Any":
        if not isinstance(value, torch.Tensor):
            return None
        if value.device.type != "cpu" or value.requires_grad:
            raise pickle.PicklingError("it is on the GPU or needs gradients")
        is_dense = value.layout == torch.strided
        self.shared_bytes += value.untyped_storage().nbytes() if is_dense else 0
        return 0


class Indices:
    """Raises a sampler's error again, for whichever reader of a tee comes to it second."""

    def __init__(self, indices: "Iterator[Any]") -> None:
        self._indices = indices
        self._error: Exception | None = None

    def __iter__(self) -> "Indices":
        return self

    def __next__(self) -> "Any":
        if self._error is None:
            try:
                return next(self._indices)
            except StopIteration:
                raise
            except Exception as error:
                self._error = error
        raise self._error


class HelpedIterator(data.dataloader._SingleProcessDataLoaderIter):  # type: ignore[misc,name-defined]
    """Gives the batches that the loader's own iterator would, in the same order."""

    def __init__(self, loader: "Any", count: int) -> None:
        super().__init__(loader)
        self._loader = loader
        self._count = count
        self._workers: Any = None
        self._is_due = False  # workers start with the second batch, so a peek starts none
        self._batches = 0
        self._pins = False
        self._load_seconds = self._wait_seconds = 0.0
        self._state: list[Any] = []

    def _next_data(self) -> "Any":
        self._batches += 1
        if self._batches == 1:
            return self._load_and_judge()
        started = time.perf_counter()
        if self._is_due:
            self._start_workers()
        if self._workers is not None and self._state != state_of(sources_of(self._loader)):
            self._stop("its data set changes during an epoch")
        if self._workers is None:
            return super()._next_data()
        try:
            batch = self._workers._next_data()
        except StopIteration:
            self._workers = None
            self._judge_epoch()
            self._sampler_iter = iter(())
            raise
        except Exception as error:
            reason = str(error).strip().rpartition("\n")[2][:200]
        else:
            next(self._sampler_iter)
            self._wait_seconds += time.perf_counter() - started
            # Out of shared memory, where each tensor that the script keeps would hold a file open.
            return batch if self._pins else self._copy_out(batch)
        self._stop(f"a worker failed ({reason})")
        return super()._next_data()

    def _copy_out(self, batch: "Any") -> "Any":
        def copy(tensor: "Any") -> "Any":
            can_pin = torch.cuda.is_initialized() and tensor.layout == torch.strided
            return tensor.pin_memory() if can_pin else tensor.clone()

        return map_tensors(batch, copy)

    def _load_and_judge(self) -> "Any":
        before = state_of(sources_of(self._loader))
        started = time.perf_counter()
        batch = super()._next_data()
        self._load_seconds = time.perf_counter() - started
        self._state = state_of(sources_of(self._loader))
        measure = Measure()
        try:
            measure.dump(batch)
        except Exception as error:
            refuse(self._loader, f"a worker could not send its batch ({error})")
            return batch
        # Half is left for other loaders and ranks, and for larger batches.
        room = shutil.disk_usage("/dev/shm").free // 2 if os.path.isdir("/dev/shm") else 0
        self._count = min(self._count, room // (BATCHES_PER_WORKER * measure.shared_bytes + 1))
        if self._state != before:
            refuse(self._loader, "its data set changes as it is read")
        elif self._count == 0:
            refuse(self._loader, "/dev/shm is too small for its batches")
        else:
            self._is_due = True
            # PyTorch's pinning thread turns tuples into lists, and misses tensors in objects.
            parts = list(parts_of(batch))
            is_simple = all(type(part) in (list, dict, torch.Tensor, *SCALARS) for part in parts)
            self._pins = self._pin_memory or (is_simple and bool(tensors_in(batch)))
        return batch

    def _start_workers(self) -> None:
        self._is_due = False
        self._pins = self._pin_memory or (self._pins and torch.cuda.is_initialized())
        self._sampler_iter, ahead = itertools.tee(Indices(self._sampler_iter))
        loader = self._loader
        order = {"sampler": ahead, "batch_size": None}
        try:
            helper = data.DataLoader(
                loader.dataset,
                **({"batch_sampler": ahead} if self._auto_collation else order),
                num_workers=self._count,
                collate_fn=loader.collate_fn,
                pin_memory=self._pins,
                worker_init_fn=loader.worker_init_fn,
                # Any other method would run the script again, and pickle the data set.
                multiprocessing_context="fork",
                # The script's own stream of random numbers is not drawn from.
                generator=torch.Generator().manual_seed(self._base_seed),
            )
            self._workers = own_iterator(helper)
        except Exception as error:
            refuse(loader, f"workers did not start ({error})")

    def _stop(self, why: str) -> None:
        self._workers._shutdown_workers()
        self._workers = None
        refuse(self._loader, why)

    def _judge_epoch(self) -> None:
        """Workers start afresh in each epoch, so that they see the data set as it is then."""
        if self._wait_seconds > 2 * self._load_seconds * self._batches:
            refuse(self._loader, "its epochs are too short to pay for starting workers")


def watch_loaders() -> None:
    @functools.wraps(own_iterator)
    def iterator_of(loader: "Any") -> "Any":
        count = int(os.environ.get("GPUSEAT_HOOK_LOADER_WORKERS") or 0)
        if count and loader.num_workers == 0 and loader not in REFUSED:
            why = why_no_workers(loader)
            if why is None:
                return HelpedIterator(loader, count)
            refuse(loader, why)
        return own_iterator(loader)

    data.DataLoader._get_iterator = iterator_of
