"""Train for two steps, fill the GPU, run out of memory and recover. Prints what happened."""

import json

import torch

BLOCK = 256 << 20


def train():
    model = torch.nn.Sequential(
        torch.nn.Conv2d(1, 4, 3),
        torch.nn.BatchNorm2d(4),
        torch.nn.Flatten(),
        torch.nn.Dropout(),
        torch.nn.Linear(144, 10),
    ).cuda()
    optimiser = torch.optim.Adam(model.parameters())
    inputs, labels = torch.rand(16, 1, 8, 8).cuda(), torch.zeros(16, dtype=torch.long).cuda()
    for _ in range(2):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimiser.step()
        loss.item()


def fill():
    blocks = []
    try:
        while True:
            blocks.append(torch.zeros(BLOCK, dtype=torch.uint8, device="cuda"))
    except torch.OutOfMemoryError:
        return len(blocks) * BLOCK


names = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
copied = torch.tensor([1, 2, 3]).cuda().tolist()
train()
print(json.dumps({"names": names, "copied": copied, "filled": [fill(), fill()]}))
