"""Training loops that never end, each written another way."""

import itertools
import time

import gpuseat
import torch
import torch._dynamo
from forked import run_cases
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader


def network():
    model = nn.Linear(4, 1)
    return model, torch.optim.SGD(model.parameters(), 0.05)


def loss_of(model):
    return (model(torch.randn(8, 4)) - 3).square().mean()


def update(model, optimizer, saw=lambda loss: None):
    optimizer.zero_grad()
    loss = loss_of(model)
    loss.backward()
    saw(loss.item())
    optimizer.step()
    return loss


def plain(saw):
    model, optimizer = network()
    while True:
        update(model, optimizer, saw)


def accumulated(saw):
    model, optimizer = network()
    while True:
        start = torch.randn(8, 4, requires_grad=True)
        parts = [loss_of(model), checkpoint(model, start, use_reentrant=True).mean()]
        parts[0].backward()
        torch.autograd.backward(parts[1])
        saw(sum(parts).item())
        optimizer.step()


def gan(saw):
    critic, generator = network(), network()
    while True:
        update(*critic, saw)
        update(*generator)


def replaced_optimizer(saw):
    first, second = network(), network()
    update(*first)
    while True:
        update(*second)


def subclassed(saw):
    class Logged(torch.optim.SGD):
        def step(self):
            super().step()

    model, _ = network()
    optimizer = Logged(model.parameters(), 0.05)
    while True:
        update(model, optimizer, saw)


def closure(saw):
    model, optimizer = network()

    def evaluate():
        loss = loss_of(model)
        loss.backward()
        saw(loss.item())

    while True:
        optimizer.step(evaluate)


def scaled(saw):
    """The scale starts so high that the first steps overflow, and are skipped."""
    model, optimizer = network()
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**18)
    while True:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = loss_of(model).float()
        scaler.scale(loss).backward()
        saw(loss.item())
        scaler.step(optimizer)
        scaler.update()


def compiled(saw):
    model, optimizer = network()

    @torch.compile(backend="eager")
    def step():
        optimizer.zero_grad()
        loss = loss_of(model)
        loss.backward()
        saw(loss.item())
        optimizer.step()

    torch.compile(loss_of, backend="eager", fullgraph=True)(model)
    while True:
        step()


def marked(saw):
    model, optimizer = network()
    while True:
        update(model, optimizer)
        loss = update(model, optimizer)
        saw(loss.item())
        gpuseat.step()


def diverged(saw):
    model, optimizer = network()
    for factor in itertools.chain([1], itertools.repeat(float("inf"))):
        (factor * loss_of(model)).backward()
        optimizer.step()


def slow_data(saw):
    class Slow:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            time.sleep(0.02)
            return torch.ones(1, 2, 2)

    model = nn.Sequential(nn.Conv2d(1, 4, 2).requires_grad_(False), nn.Flatten(), nn.Linear(4, 1))
    optimizer = torch.optim.Adam(model[2].parameters(), foreach=False)
    while True:
        for images in DataLoader(Slow()):
            model(images).sum().backward()
            time.sleep(0.02)
            optimizer.step()


run_cases(globals())
