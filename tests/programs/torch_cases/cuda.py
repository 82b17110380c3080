"""For `--precision mixed --fused-optimizer --loader-workers 2`, on two simulated cards.

Their kernels compute nothing, so these cases look only at types and at what runs.
"""

import os

import torch
from harness import NARROW, Net, batch, run_cases, said
from torch import nn
from torch.utils import data


def case_only_cuda_models_are_mixed():
    Net()(batch())
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    result = model.cuda()(batch("cuda"))
    result.sum().backward()
    optimizer.step()
    assert result.dtype == torch.float32 and Net.inside == [torch.float32, NARROW]
    assert optimizer.state[model.last.bias]["step"].is_cuda  # as only a fused step has it


def case_binary_cross_entropy_inside_a_model():
    def with_loss(_, hidden):
        return hidden + nn.BCELoss()(hidden.sigmoid(), torch.ones_like(hidden))

    assert Net(with_loss).cuda()(batch("cuda")).dtype == torch.float32
    assert "unsafe to autocast" in said()


def case_own_autocast_keeps_its_type():
    with torch.no_grad(), torch.autocast("cuda"):
        assert Net().cuda()(batch("cuda")).dtype == torch.float16


def case_a_script_that_reads_the_variable_gets_that_type():
    dtype = os.environ.get("GPUSEAT_MIXED_DTYPE")
    torch.amp.GradScaler(enabled=dtype == "float16")
    with torch.autocast("cuda", enabled=bool(dtype)):
        assert Net().cuda()(batch("cuda")).dtype == NARROW


def case_replicas_in_threads():
    nn.parallel.comm.broadcast_coalesced = lambda weights, _: [[w.clone() for w in weights]]  # NCCL
    replicas = nn.parallel.replicate(Net().cuda(), [0])
    results = nn.parallel.parallel_apply(replicas * 2, [batch("cuda")] * 2)
    assert [result.dtype for result in results] == [torch.float32] * 2
    assert Net.inside == [NARROW] * 2


def case_batches_are_pinned_and_cuda_data_stays_here():
    on_card = data.DataLoader(data.TensorDataset(batch("cuda")), 2)
    assert len(list(on_card)) == 4 and "on the GPU" in said()
    assert list(data.DataLoader(data.TensorDataset(batch()), 2))[-1][0].is_pinned()


run_cases(globals())
