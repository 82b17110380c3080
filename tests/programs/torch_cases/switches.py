"""For `--cpu --channels-last --fused-optimizer --cudnn-benchmark --loader-workers 2`."""

import collections
import copy
import multiprocessing
import os
import random
import shutil
import time

import safetensors.torch
import torch
from harness import Net, assert_near, batch, run_cases, said, without
from torch import nn
from torch.utils import data

LAYOUTS = []


class Convolutions(nn.Module):
    def __init__(self, then):
        super().__init__()
        self.first, self.last, self.then = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3), then

    def forward(self, x):
        x = self.last(self.first(x).relu())
        LAYOUTS.append(x.is_contiguous(memory_format=torch.channels_last))
        return self.then(x)


def case_cudnn_benchmark():
    assert torch.backends.cudnn.benchmark


def case_channels_last_shows_only_inside():
    model, x = Convolutions(lambda x: x), torch.randn(2, 3, 8, 8, requires_grad=True)
    result = model(x)
    assert_near(
        result.view(2, -1), without("GPUSEAT_HOOK_CHANNELS_LAST", lambda: model(x)).flatten(1)
    )
    assert LAYOUTS == [True, False] and not said()
    for gradient in torch.autograd.grad(model(x).sum(), [x, model.last.weight]):
        gradient.view(-1)
    result.sum().backward()
    model.last.weight.grad.view(-1)
    safetensors.torch.save(model.state_dict())


def case_a_view_inside_the_model():
    model = Convolutions(lambda x: x.view(2, -1))
    for _ in range(2):
        assert model(torch.randn(2, 3, 8, 8)).shape == (2, 64)
    assert LAYOUTS == [True, False, False] and "keeps the usual layout" in said()


def fused_kernels(step):
    names = []

    class Spy(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            names.append(str(function))
            return function(*args, **(kwargs or {}))

    with Spy():
        step()
    return sum("_fused_" in name for name in names)


def case_fused_steps_match_and_leave_no_trace():
    def train(kind, options):
        torch.manual_seed(0)
        model, count = Net(), 0
        optimizer = kind(model.parameters(), 0.01, **options)
        for _ in range(3):
            model(batch()).square().mean().backward()
            count += fused_kernels(optimizer.step)
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        assert optimizer.state_dict()["param_groups"][0]["fused"] is None
        return count, model.first.weight

    kinds = {"Adam": {}, "AdamW": {"amsgrad": True}, "SGD": {"momentum": 0.9}, "Adagrad": {}}
    for name, options in kinds.items():
        given = (getattr(torch.optim, name), options)
        count, weight = train(*given)
        plain = without("GPUSEAT_HOOK_FUSED_OPTIMIZER", lambda given=given: train(*given))
        assert (count, plain[0]) == (3, 0), name
        assert_near(weight, plain[1], 1e-5)


def case_what_cannot_be_fused():
    table = nn.Embedding(4, 2, sparse=True)
    optimizer = torch.optim.SGD(table.parameters(), 0.1)
    assert not fused_kernels(lambda: optimizer.step(table(torch.tensor([1])).sum().backward))
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    model.first(batch()).sum().backward()
    assert fused_kernels(optimizer.step)
    model(batch()).sum().backward()  # the last layer's momentum starts a step late
    assert not fused_kernels(optimizer.step)
    for choice in ({"foreach": True}, {"fused": False}):
        assert not fused_kernels(torch.optim.Adam(model.parameters(), **choice).step)
    assert not fused_kernels(torch.optim.RMSprop(model.parameters()).step)
    assert "leaves RMSprop alone" in said() and "Adam" not in said()


class Items(data.Dataset):
    def __init__(self, also=lambda items, index: 0, seconds=0.01):
        self.also, self.seconds = also, seconds

    def __len__(self):
        return 12

    def __getitem__(self, index):
        time.sleep(self.seconds)
        self.also(self, index)
        return index, os.getpid()


def read(loader):
    """The indices, and how many other processes loaded them."""
    batches = list(loader)
    processes = {int(pid) for _, pids in batches for pid in pids} - {os.getpid()}
    return [int(index) for indices, _ in batches for index in indices], len(processes)


def case_workers_give_the_same_batches_and_random_numbers():
    def epochs():
        torch.manual_seed(0)
        loader = data.DataLoader(Items(seconds=0.03), 2, shuffle=True)
        return read(loader), read(loader)[0], torch.rand(1)

    multiprocessing.set_start_method("spawn")  # which could not pickle this data set
    (order, workers), *rest = epochs()
    assert ((order, 0), *rest) == without("GPUSEAT_HOOK_LOADER_WORKERS", epochs) and workers == 2
    assert read(data.DataLoader(Items(), 2, num_workers=1, multiprocessing_context="fork"))[1] == 1
    assert [index for index, _ in data.DataLoader(Items(), None)] == list(range(12))
    assert not any(each[0].is_shared() for each in data.DataLoader(Items(), 2))


def assert_refused(dataset, words, **options):
    assert read(data.DataLoader(dataset, 2, **options)) == (list(range(12)), 0)
    assert words in said(), said()
    del os.environ["GPUSEAT_HOOK_SAID"]


def case_loaders_that_get_no_workers():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return ((index, os.getpid()) for index in range(12))

    assert_refused(Stream(), "IterableDataset")
    assert_refused(Items(lambda items, index: setattr(items, "last", index)), "as it is read")
    with open(__file__) as file:
        for held in (random.Random(0), file, (line for line in file), iter([1])):
            items = Items()
            items.held = held
            assert_refused(data.Subset(items, range(12)), type(held).__name__)
    assert_refused(
        Items(), "send", collate_fn=lambda rows: [iter(x for x in c) for c in zip(*rows)]
    )
    shutil.disk_usage = lambda _: collections.namedtuple("Usage", "free")(64)
    assert_refused(Items(), "/dev/shm")
    multiprocessing.current_process().daemon = True
    assert_refused(Items(), "daemon")


def case_a_failing_worker_loses_no_batch():
    def only_here(items, index):
        assert index < 7 or data.get_worker_info() is None

    assert read(data.DataLoader(Items(only_here), 2))[0] == list(range(12))
    assert "a worker failed" in said()


def case_a_change_during_the_epoch_is_seen():
    items, seen = Items(), []
    for indices, pids in data.DataLoader(items, 2):
        seen.append((int(indices[0]), int(pids[0]) == os.getpid()))
        items.seconds = 0.01 if len(seen) < 3 else 0
    assert seen == [(0, True), (2, False), (4, False), (6, True), (8, True), (10, True)]


def case_an_array_that_changes_in_place_is_seen():
    items = Items()
    items.labels = torch.zeros(5000).numpy()
    for number, (_, pids) in enumerate(data.DataLoader(items, 2)):
        assert (int(pids[0]) == os.getpid()) == (number not in (1, 2))
        items.labels += number == 2


def case_short_epochs_stop_starting_workers():
    loader = data.DataLoader(Items(seconds=0), 2, worker_init_fn=lambda _: time.sleep(1))
    assert [read(loader)[1], read(loader)[1]] == [2, 0] and "too short" in said()


run_cases(globals())
