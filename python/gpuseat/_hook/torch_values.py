"""Finds the tensors in what a script passes around, and puts back what a failed call changed."""

import os
import types

import torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Callable

SCALARS = (int, float, complex, str, bytes, type(None))
NOT_DATA: "tuple[type, ...]" = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.MethodType,
    torch.nn.Module,
)
NOT_DATA += (torch.optim.Optimizer, torch.utils.data.DataLoader)
# What every module has. Of these, only `_buffers` holds the script's data.
MODULE_FIELDS = frozenset(vars(torch.nn.Module())) - {"_buffers"}
MAX_DEPTH = 8
MAX_STEPS_IN_OBJECTS = 2000
MAX_SNAPSHOT_ITEMS = 20_000
MAX_SNAPSHOT_ELEMENTS = 1 << 25
SMALL_BUFFER_ELEMENTS = 1 << 14


def is_on(switch: str) -> bool:
    return bool(os.environ.get("GPUSEAT_HOOK_" + switch))


def fields_of(value: "Any") -> "dict[str, Any]":
    fields = None if isinstance(value, NOT_DATA) else getattr(value, "__dict__", None)
    return fields if isinstance(fields, dict) else {}


def holds_scalars(items: "Any") -> bool:
    """Judged by the ends, as a list of numbers may be very long."""
    return len(items) > 64 and isinstance(items[0], SCALARS) and isinstance(items[-1], SCALARS)


class TensorMap:
    """Changes lists, dicts and objects in place, as the script may hold them; rebuilds tuples."""

    def __init__(self, change: "Callable[[Any], Any]") -> None:
        self._change = change
        self._seen: set[int] = set()
        # An object may lead to anything, such as a trainer with all its data.
        self._steps_in_objects = MAX_STEPS_IN_OBJECTS

    def apply(self, value: "Any", depth: int = MAX_DEPTH, is_in_object: bool = False) -> "Any":
        if isinstance(value, torch.Tensor):
            return self._change(value)
        if depth == 0 or isinstance(value, SCALARS) or id(value) in self._seen:
            return value
        if not isinstance(value, (tuple, list, dict)):
            self._apply_to_object(value, depth)
            return value
        if is_in_object:
            if len(value) > self._steps_in_objects:
                return value
            self._steps_in_objects -= len(value)
        if not isinstance(value, dict) and holds_scalars(value):
            return value
        if isinstance(value, tuple):
            items = [self.apply(item, depth - 1, is_in_object) for item in value]
            if all(new is old for new, old in zip(items, value)):
                return value
            return getattr(type(value), "_make", type(value))(items)
        self._seen.add(id(value))
        for key, old in list(value.items() if isinstance(value, dict) else enumerate(value)):
            new = self.apply(old, depth - 1, is_in_object)
            if new is not old:
                value[key] = new
        return value

    def _apply_to_object(self, value: "Any", depth: int) -> None:
        if type(value).__name__.endswith("Cache"):  # its keys and values go back into the model
            return
        if fields_of(value):
            self.apply(fields_of(value), depth, True)
            return
        for name in getattr(type(value), "__dataclass_fields__", ()):  # with slots
            if hasattr(value, name):
                object.__setattr__(value, name, self.apply(getattr(value, name), depth - 1, True))


def map_tensors(value: "Any", change: "Callable[[Any], Any]") -> "Any":
    return TensorMap(change).apply(value)


def tensors_in(value: "Any") -> "list[Any]":
    found = []

    def note(tensor: "Any") -> "Any":
        found.append(tensor)
        return tensor

    map_tensors(value, note)
    return found


def is_plain(tensor: "Any") -> bool:
    """Dense, with values that can be read."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta


def graph_nodes(roots: "list[Any]", since: int = 0) -> "Iterator[Any]":
    """The autograd nodes that lead to these nodes, as far back as a sequence number."""
    seen = set(roots) - {None}
    waiting = list(seen)
    while waiting:
        node = waiting.pop()
        if since and node._sequence_nr() < since:
            continue
        yield node
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                waiting.append(earlier)


def is_custom_function(node: "Any") -> bool:
    """An autograd.Function that is not PyTorch's own."""
    function = getattr(node, "_forward_cls", None)
    return function is not None and not function.__module__.startswith("torch.")


class Snapshot:
    """What a call of a model may change, so that the call can be made again."""

    def __init__(self, arguments: "Any") -> None:
        self._containers: dict[int, tuple[Any, Any]] = {}
        self._tensors: list[tuple[Any, Any]] = []
        self._generators: list[tuple[Any, Any]] = []
        self._arguments = arguments
        self._items_left = MAX_SNAPSHOT_ITEMS
        self.tensor_ids: set[int] = set()  # of those that were there before the call
        self._add(arguments, MAX_DEPTH)

    def add_small_buffers(self, modules: "list[Any]") -> None:
        """Running statistics, which one overflow would spoil for good."""
        buffers = [
            buffer.detach()
            for module in modules
            for buffer in module._buffers.values()
            if buffer is not None and is_plain(buffer) and buffer.is_floating_point()
            if buffer.numel() <= SMALL_BUFFER_ELEMENTS
        ]
        if buffers:
            self._tensors += zip(buffers, torch._foreach_mul(buffers, 1))

    def add_everything(self, modules: "list[Any]") -> None:
        """The modules' attributes and buffers, the arguments' values, and the random numbers."""
        tensors = tensors_in(self._arguments)
        for module in modules:
            self._containers[id(vars(module))] = (vars(module), dict(vars(module)))
            own = [value for name, value in vars(module).items() if name not in MODULE_FIELDS]
            tensors += tensors_in(own)
            for value in own:
                self._add(value, 3)
        room = MAX_SNAPSHOT_ELEMENTS
        for tensor in {id(tensor): tensor for tensor in tensors}.values():
            is_data = is_plain(tensor) and not isinstance(tensor, torch.nn.Parameter)
            if is_data and tensor.numel() <= room // 2:
                room -= tensor.numel()
                self._tensors.append((tensor, tensor.detach().to("cpu", copy=True)))
        generators = [torch.default_generator]
        if torch.cuda.is_initialized():
            generators += torch.cuda.default_generators
        self._generators = [(generator, generator.get_state()) for generator in generators]

    def restore(self) -> None:
        for container, content in self._containers.values():
            if isinstance(container, list):
                container[:] = content
                continue
            for key in [key for key in container if key not in content]:
                del container[key]
            for key, value in content.items():
                if key not in container or container[key] is not value:
                    container[key] = value
        for tensor, values in self._tensors:
            # Through .data, so that an earlier graph which has saved the tensor stays valid.
            if tensor.shape == values.shape and not torch.equal(tensor, values.to(tensor.device)):
                tensor.data.copy_(values)
        for generator, state in self._generators:
            generator.set_state(state)

    def _add(self, value: "Any", depth: int) -> None:
        if isinstance(value, torch.Tensor):
            self.tensor_ids.add(id(value))
            return
        if depth == 0 or isinstance(value, SCALARS):
            return
        if not isinstance(value, (tuple, list, dict)):
            value = fields_of(value)
        if id(value) in self._containers or len(value) > self._items_left:
            return
        self._items_left -= len(value)
        if isinstance(value, dict):
            self._containers[id(value)] = (value, dict(value))
            value = list(value.values())
        elif isinstance(value, list):
            self._containers[id(value)] = (value, list(value))
        if not holds_scalars(value):
            for item in value:
                self._add(item, depth - 1)
