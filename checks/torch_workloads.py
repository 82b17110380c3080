"""torch_workloads.py expandable|graphs|compile: uses that feature of PyTorch in a full slice.

Each works, fills what is left of the slice, and works again. It prints one JSON line while it holds
its memory, then waits for its input to end.
"""

from __future__ import annotations

import json
import sys
from typing import Any, Callable

import fill
import torch

WIDTH = 512
# Gives a network's output for a batch.
Forward = Callable[[Any], Any]


def expandable(network: Any, batch: Any) -> Forward:
    if not all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot()):
        sys.exit("PyTorch does not use expandable segments")
    # This maps and unmaps more than the slice in all, so what is unmapped must count no longer.
    for gib in (1, 2, 1, 2):
        torch.zeros(gib << 28, device="cuda")
        torch.cuda.empty_cache()
    return lambda values: network(values)


def graphs(network: Any, batch: Any) -> Forward:
    recorded_input = batch.clone()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        network(recorded_input)  # cuBLAS cannot start during a capture
    with torch.cuda.graph(graph, stream=stream):
        # Large enough for the driver's count to pass the cap if the graph's memory is not counted.
        scratch = torch.ones(64 << 20, device="cuda")
        recorded_output = network(recorded_input) * scratch[-1]
        del scratch

    def replay(values: Any) -> Any:
        recorded_input.copy_(values)
        graph.replay()
        return recorded_output

    return replay


def compiled(network: Any, batch: Any) -> Forward:
    forward: Forward = torch.compile(network, fullgraph=True)
    return forward


FEATURES = {"expandable": expandable, "graphs": graphs, "compile": compiled}


def make_network() -> Any:
    torch.manual_seed(0)
    nn = torch.nn
    layers = [nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)]
    return nn.Sequential(*layers).requires_grad_(False)


def main(feature: str) -> None:
    framework = fill.load("torch")
    network = make_network()
    batches = [torch.randn(64, WIDTH) for _ in range(2)]
    on_cpu = [network(batch) for batch in batches]
    batches = [batch.cuda() for batch in batches]
    forward = FEATURES[feature](network.cuda(), batches[0])

    outputs = [forward(batches[0]).cpu()]
    blocks = framework.fill()
    blocks.pop()  # room for the network's own values
    outputs.append(forward(batches[1]).cpu())

    correct = all(torch.allclose(got, wanted, atol=0.05) for got, wanted in zip(outputs, on_cpu))
    print(json.dumps({"mib": len(blocks) * fill.BLOCK_MIB, "correct": correct}), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1])
