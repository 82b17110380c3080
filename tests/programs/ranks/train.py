"""Data-parallel training over gloo. A rank sees one input only, so none can learn alone."""

import datetime
import os

import torch
import torch.distributed as dist
from report import launcher_value, report_and_stay, world_rank

rank = world_rank()
world = launcher_value("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS")
os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
os.environ.setdefault("MASTER_PORT", "29500")
torch.set_num_threads(1)
torch.manual_seed(0)
dist.init_process_group(
    "gloo", rank=rank, world_size=world, timeout=datetime.timedelta(seconds=240)
)

inputs, targets = torch.eye(world), torch.arange(1.0, world + 1).unsqueeze(1)
layer = torch.nn.Linear(world, 1, bias=False)
for _ in range(20):
    layer.zero_grad()
    torch.nn.functional.mse_loss(layer(inputs[rank]), targets[rank]).backward()
    dist.all_reduce(layer.weight.grad)
    layer.weight.data -= 0.25 * layer.weight.grad

loss = torch.nn.functional.mse_loss(layer(inputs), targets).item()
report_and_stay(rank, world=world, loss=loss, mask=os.environ["CUDA_VISIBLE_DEVICES"])
dist.destroy_process_group()
