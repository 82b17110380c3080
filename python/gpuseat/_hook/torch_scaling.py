"""Loss scaling for float16, which begins and ends inside each backward pass.

The pass starts from a scaled gradient, and each leaf's gradient is unscaled before it is added to
`.grad`. So clipping, accumulation and DDP's averaging all work on true gradients.
"""

import math
import threading

import torch

from .torch_precision import Process, leave_alone
from .torch_values import graph_nodes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_SCALE = 2.0**15
MIN_SCALE = 2.0**-8
# The scale moves to keep the largest scaled gradient between these, well below float16's 65504.
LOW_PEAK, HIGH_PEAK = 2.0**8, 2.0**13
PASSES_TO_RAISE_CEILING = 1000


def times(gradients: "Any", factor: float) -> "Any":
    if isinstance(gradients, (tuple, list)):
        return tuple(times(gradient, factor) for gradient in gradients)
    return gradients * factor if isinstance(gradients, torch.Tensor) else gradients


def peak_of(gradients: "list[Any]") -> float:
    """A bound on the largest magnitude, or infinity if any is not finite."""
    by_device: dict[Any, list[Any]] = {}
    for gradient in gradients:
        if gradient is not None and gradient.numel():
            values = gradient._values() if gradient.is_sparse else gradient
            by_device.setdefault(values.device, []).append(values.detach())
    peak = 0.0
    for group in by_device.values():
        # The 2-norm bounds the peak, and unlike the maximum it passes NaN on in every kernel.
        norm = float(torch.stack(torch._foreach_norm(group)).max())
        peak = max(peak, norm if math.isfinite(norm) else math.inf)
    return peak


def is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


class LossScale:
    """One for the process. CUDA runs a pass on threads of its own, so nothing is thread-local."""

    def __init__(self) -> None:
        self.in_force = 1.0  # what the gradients of the running pass are multiplied by
        self.retaining = torch.utils.weak.WeakIdKeyDictionary()
        self._scale = 0.0
        self._ceiling = MAX_SCALE
        self._clean_passes = 0
        self._overflowed = torch.utils.weak.WeakIdKeyDictionary()
        self._unscaling: dict[Any, Any] = {}  # each leaf's node, and the handle of its hook
        self._lock = threading.Lock()

    def run(
        self,
        engine: "Callable[[Any], Any]",
        outputs: "Any",
        gradients: "Any",
        inputs: "Any",
        accumulates: bool,
    ) -> "Any":
        """`engine` runs the pass from the gradients that it is given."""
        with self._lock:
            scale = self._scale = self._scale or first_scale(outputs)
            self.in_force = scale
            try:
                if accumulates:
                    return self._accumulate(engine, outputs, times(gradients, scale), inputs)
                results = times(engine(times(gradients, scale)), 1 / scale)
            finally:
                self.in_force = 1.0
            if self._adjust(peak_of(results)):
                return results
            self._mark([tensor for tensor in inputs if isinstance(tensor, torch.Tensor)])
            return tuple(each if each is None else torch.zeros_like(each) for each in results)

    def run_nested(self, engine: "Callable[[], Any]", outputs: "Any") -> "Any":
        """For a reentrant checkpoint. Its other leaves hand scaled gradients to the outer pass."""
        nodes = [node for node in leaf_nodes(outputs) if node not in self._unscaling]
        self._unscale_at([node for node in nodes if isinstance(node.variable, torch.nn.Parameter)])
        return engine()

    def must_skip(self, parameters: "list[Any]") -> bool:
        """Whether a pass has overflowed since these were last stepped."""
        if is_distributed():
            # The ranks agree only on the averaged gradients.
            return peak_of([parameter.grad for parameter in parameters]) == math.inf
        if not self._overflowed:
            return False
        return any([self._overflowed.pop(parameter, False) for parameter in parameters])

    def _accumulate(
        self, engine: "Callable[[Any], Any]", outputs: "Any", gradients: "Any", inputs: "Any"
    ) -> "Any":
        inner = [each for each in inputs if isinstance(each, torch.Tensor) and not each.is_leaf]
        retained = {tensor: None for tensor in [*self.retaining, *inner]}
        for tensor in retained:
            if tensor.retains_grad:
                retained[tensor], tensor.grad = tensor.grad, None
        self._unscale_at(leaf_nodes(outputs))
        try:
            result = engine(gradients)
        finally:
            nodes, self._unscaling = self._unscaling, {}
            for handle in nodes.values():
                handle.remove()
            for tensor, earlier in retained.items():
                if tensor.retains_grad and tensor.grad is not None:
                    tensor.grad = tensor.grad / self.in_force + (0 if earlier is None else earlier)
                elif earlier is not None:
                    tensor.grad = earlier
        leaves = [node.variable for node in nodes if node.variable.grad is not None]
        peak = peak_of([leaf.grad for leaf in leaves])
        if not self._adjust(peak) and not is_distributed():
            # Zeros are harmless to clipping, and to a loop that updates the weights by hand.
            for leaf in leaves:
                leaf.grad.detach().zero_()
            self._mark(leaves)
        return result

    def _unscale_at(self, nodes: "list[Any]") -> None:
        factor = 1 / self.in_force
        for node in nodes:
            self._unscaling[node] = node.register_prehook(lambda given: times(given, factor))

    def _mark(self, leaves: "list[Any]") -> None:
        for leaf in leaves:
            self._overflowed[leaf] = True

    def _adjust(self, peak: float) -> bool:
        """Returns whether the pass was finite."""
        if peak == math.inf:
            self._scale = self._ceiling = self._scale / 8
            self._clean_passes = 0
            if self._scale < MIN_SCALE:
                leave_alone("the gradients are not finite in float16 at any scale")
                Process.needs_scaling = False
                self._scale, self._ceiling = 1.0, 1.0
            return False
        self._clean_passes += 1
        if self._clean_passes % PASSES_TO_RAISE_CEILING == 0:
            self._ceiling = min(self._ceiling * 2, MAX_SCALE)
        if peak * self._scale > HIGH_PEAK:
            self._scale = max(self._scale / 2, MIN_SCALE)
        elif peak * self._scale < LOW_PEAK:
            wanted = 2.0 ** math.ceil(math.log2(LOW_PEAK / peak)) if peak else MAX_SCALE
            self._scale = min(wanted, self._scale * 8, self._ceiling)
        return True


def first_scale(outputs: "Any") -> float:
    """A summed loss is large, and so are its gradients. A good guess skips no early steps."""
    size = peak_of([output for output in outputs if isinstance(output, torch.Tensor)])
    return 2.0 ** max(12 - math.ceil(math.log2(min(max(size, 1), 2.0**20))), -4)


def leaf_nodes(outputs: "Any") -> "list[Any]":
    edge_of = torch.autograd.graph.get_gradient_edge
    edges = [
        edge_of(output) if isinstance(output, torch.Tensor) else output
        for output in outputs
        if getattr(output, "requires_grad", True)
    ]
    nodes = graph_nodes([edge.node for edge in edges])
    return [node for node in nodes if isinstance(node, torch._C._functions.AccumulateGrad)]


SCALE = LossScale()
