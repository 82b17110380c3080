"""For `--cpu --precision bf16` and `fp16`."""

import collections
import copy
import dataclasses
import io
import os
import threading
import types

import torch
from harness import NARROW, Net, assert_near, batch, in_float32, run_cases, said
from torch import nn
from torch.utils.checkpoint import checkpoint

from checks import raises

F32 = torch.float32


def gradients(model, loss_of):
    model.zero_grad()
    torch.manual_seed(1)
    loss_of().backward()
    return torch.cat([weight.grad.flatten() for weight in model.parameters()])


def assert_same_gradients(model, loss_of):
    expected = in_float32(lambda: gradients(model, loss_of))
    for _ in range(3):
        assert_near(gradients(model, loss_of), expected)


def case_learns_as_well():
    def train():
        torch.manual_seed(0)
        model, x = Net(), torch.randn(64, 4)
        optimizer = torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(60):
            optimizer.zero_grad()
            loss = nn.MSELoss()(model(x), x.sum(1, keepdim=True))
            loss.backward()
            optimizer.step()
        return loss

    assert_near(train(), in_float32(train), 0.1)
    assert Net.inside == [NARROW] * 60 + [F32] * 60 and not said()


def case_results_are_float32_in_any_container():
    Pair = collections.namedtuple("Pair", "a b")

    @dataclasses.dataclass(frozen=True)
    class Frozen:
        value: object

    class Many(nn.Linear):
        def forward(self, x, notes):
            y = notes["y"] = super().forward(x)
            assert y.dtype == NARROW
            packed = nn.utils.rnn.pack_sequence([y])
            return Pair({"k": [y]}, Frozen(y)), packed, torch.distributions.Normal(y, 1), y.max(1)

    notes = {}
    pair, packed, normal, largest = Many(4, 2)(batch(), notes)
    results = (pair.a["k"][0], pair.b.value, packed.data, normal.sample(), largest.values)
    assert {tensor.dtype for tensor in (*results, notes["y"])} == {F32}
    assert pair.a["k"][0] is pair.b.value and not said()


def case_the_scripts_own_16_bit_data_and_tangled_objects_are_left():
    class Reader(nn.Module):
        def forward(self, row, tangle):
            return self.layer(row["x"].float())

    tangle = types.SimpleNamespace()
    vars(tangle).update({f"self_{number}": tangle for number in range(50)})
    model, row = Reader(), {"x": batch().to(NARROW)}
    model.layer = nn.LazyLinear(2)
    model.register_buffer("table", torch.ones(2, dtype=NARROW))
    for _ in range(3):
        assert model(row, tangle).dtype == F32
    assert row["x"].dtype == model.table.dtype == NARROW and not said()


def case_modules_without_weights_are_exact():
    class Gram(nn.Module):
        def forward(self, x):
            return x @ x.T

    assert torch.equal(Gram()(batch()), batch() @ batch().T)


def case_methods_containers_and_threads():
    model = nn.ModuleList([Net(), Net()])
    thread = threading.Thread(target=lambda: model[0](batch()))
    thread.start()
    thread.join()
    assert model[1](batch()).dtype == F32 and Net.inside == [NARROW] * 2
    exact = in_float32(lambda: model[0].forward(batch()))
    direct = model[0].forward(batch())
    assert_near(direct, exact)
    assert not torch.equal(direct, exact)


def case_hooks_attributes_and_numpy():
    def store(model, hidden):
        model.hidden = hidden
        model.history.append(hidden)
        assert hidden.detach().numpy().shape == (8, 16)
        return hidden

    model, seen = Net(store), []
    model.history = []
    model.last.register_forward_hook(lambda _, given, result: seen.extend([*given, result]))
    for _ in range(3):
        result = model(batch())
    assert {each.dtype for each in (*seen, model.hidden, *model.history)} == {F32}
    assert len(model.history) == 3 and Net.inside == [NARROW] * 3 and not said()
    model.hidden.retain_grad()
    expected = model.last.weight.detach().expand(8, 16)
    assert_near(torch.autograd.grad(result.sum(), model.hidden, retain_graph=True)[0], expected)
    model.hidden.grad = None
    result.sum().backward()
    assert_near(model.hidden.grad, expected)


def case_a_failure_falls_back_and_changes_state_once():
    def scatter(model, hidden):
        model.calls += 1
        model.total += 1
        result = torch.zeros(8, 16)
        result[torch.arange(8)] = nn.functional.dropout(model.norm(hidden))
        return result

    model = Net(scatter)
    model.calls, model.norm = 0, nn.BatchNorm1d(16)
    model.register_buffer("total", torch.zeros(()))
    twin = copy.deepcopy(model)
    torch.manual_seed(1)
    expected = in_float32(lambda: twin(batch()))
    torch.manual_seed(1)
    assert torch.equal(model(batch()), expected) and model.calls == 1
    assert all(map(torch.equal, model.buffers(), twin.buffers()))
    model(batch())
    assert model.calls == 2 and said().count("Net keeps float32") == 1


def case_a_late_failure_does_not_fill_a_cache_twice():
    class Decoder(nn.Linear):
        def forward(self, x, cache):
            cache.append(1)
            y = super().forward(x)
            return x[:, :2].lerp(y, 0.5) if len(cache) == 3 else y

    model, cache = Decoder(4, 2), []
    for _ in range(3):
        model(batch(), cache)
    assert len(cache) == 3 and "Decoder keeps float32" in said()


def case_the_scripts_own_error_is_raised():
    model = Net()
    with raises(RuntimeError, "shapes cannot be multiplied"):
        model(torch.ones(2, 5))
    model(batch())
    assert Net.inside == [NARROW] and not said()


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x, weight)
        return x @ weight

    @staticmethod
    def backward(context, gradient):
        x, weight = context.saved_tensors
        return (gradient @ weight.T).clamp(-1, 1), x.T @ gradient


def case_a_custom_function():
    model = Net(lambda model, hidden: Product.apply(hidden, model.weight))
    model.weight = nn.Parameter(torch.eye(16))
    assert_same_gradients(model, lambda: model(batch()).mean())
    assert "autograd.Function" in said()


def case_years_stay_distinct():
    model = nn.Sequential(nn.Linear(1, 1), nn.Identity())
    years = torch.arange(2040.0, 2065)[:, None]
    assert len(model(years).unique()) == 25 and "too large" in said()


def case_a_citys_latitudes_stay_distinct():
    model = nn.Sequential(nn.Linear(1, 16), nn.BatchNorm1d(16), nn.Linear(16, 1))
    latitudes = torch.linspace(40.70, 40.74, 32)[:, None]
    assert_near(model(latitudes), in_float32(lambda: model(latitudes)))
    assert "too fine" in said()


def case_fourier_features_keep_their_phase():
    class Fourier(nn.Linear):
        def forward(self, x):
            return super().forward((x @ torch.linspace(1, 900, 16)[None]).sin())

    model, x = Fourier(16, 1), torch.rand(32, 1)
    assert_near(model(x), in_float32(lambda: model(x)))
    assert "sine" in said()


def case_probabilities_sum_to_1():
    model = nn.Sequential(nn.Linear(4, 10), nn.Softmax(-1))
    with torch.no_grad():
        assert (model(batch()).sum(-1) - 1).abs().max() < 1e-6
    inner = Net(lambda _, hidden: hidden.softmax(-1))
    inner(batch())
    assert Net.inside == [NARROW]


def case_a_final_tanh_does_not_saturate():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1), nn.Tanh())
    nn.init.constant_(model[1].bias, 5.5)
    model(batch()).sum().backward()
    assert model(batch()).atanh().isfinite().all()


def case_a_final_sigmoid_does_not_saturate():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1), nn.Sigmoid())
    nn.init.constant_(model[1].bias, 10)
    model(batch()).sum().backward()
    assert_same_gradients(model, lambda: nn.BCELoss()(model(batch()), torch.zeros(8, 1)))


def case_checkpoints_inside_and_around_a_model():
    def block(model, hidden):
        with torch.autocast("cpu", enabled=False):
            hidden = model.gate(hidden.float())
        return model.watched(model.plain(hidden))

    for reentrant in (False, True):
        model = Net(lambda *given, r=reentrant: checkpoint(block, *given, use_reentrant=r))
        model.gate, model.plain, model.watched = (nn.Linear(16, 16) for _ in range(3))
        model.watched.register_forward_hook(lambda *_: None)
        assert_same_gradients(model, lambda model=model: model(batch()).mean())
        whole, x = Net(), batch().requires_grad_()
        assert_same_gradients(
            whole, lambda m=whole, x=x, r=reentrant: checkpoint(m, x, use_reentrant=r).mean()
        )
    assert not said() and Net.inside[-1] == NARROW
    failing = Net(lambda _, hidden: torch.ones(8, 16).lerp(hidden, 0.5))
    assert_same_gradients(failing, lambda: checkpoint(failing, x, use_reentrant=False).mean())
    assert "Net keeps float32" in said()


def case_second_derivatives():
    model = Net()

    def penalty():
        x = batch().requires_grad_()
        result = model(x)
        slope = torch.autograd.grad(result.sum(), x, create_graph=True)[0]
        return slope.square().mean() + result.mean()

    assert_same_gradients(model, penalty)
    assert "second derivatives" in said() and Net.inside[-1] == F32


def case_recurrent_layers():
    model = Net(lambda model, hidden: model.memory(hidden)[0])
    model.memory = nn.LSTM(16, 16)
    assert_same_gradients(model, lambda: model(batch()).mean())
    assert Net.inside[-1] == NARROW and not said()


def case_saving_tracing_and_exporting():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2))
    exact = in_float32(lambda: model(batch()))
    narrow, file = model(batch()), io.BytesIO()
    torch.save(model, file)
    assert b"gpuseat" not in file.getvalue() and not torch.equal(narrow, exact)
    assert torch.equal(copy.deepcopy(model)(batch()), narrow)
    assert torch.equal(torch.jit.trace(model, batch())(batch()), exact)
    assert torch.equal(torch.jit.script(model)(batch()), exact)
    assert_near(torch.fx.symbolic_trace(model)(batch()), exact)
    assert_near(torch.func.vmap(model)(batch()), exact)
    assert "16" not in str(torch.export.export(model, (batch(),)).graph)


def case_the_scripts_own_choices_win():
    assert Net().half()(batch().half()).dtype == torch.float16
    assert Net().double()(batch().double()).dtype == torch.float64
    model = Net()
    with torch.autocast("cpu"):
        assert model(batch()).dtype == torch.bfloat16
    model(batch())
    assert Net.inside[-1] == F32 and "uses autocast itself" in said()


def case_a_float16_autocast_without_a_scaler_is_scaled():
    """As in a script that was told bfloat16, and leaves the type of its autocast open."""
    model = Net()

    def loss():
        with torch.autocast("cpu", torch.float16):
            return 1e-7 * model(batch()).float().mean()

    expected = in_float32(lambda: gradients(model, lambda: 1e-7 * model(batch()).mean()))
    assert_near(gradients(model, loss), expected)


def case_the_scripts_own_scaler_wins():
    torch.amp.GradScaler("cpu")
    Net()(batch())
    assert Net.inside == [F32] and "GradScaler" in said()


def case_it_ends_with_its_variable():
    del os.environ["GPUSEAT_MIXED_DTYPE"]
    Net()(batch()).sum().backward()
    assert Net.inside == [F32]


def case_distributed_data_parallel():
    store = torch.distributed.HashStore()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(Net(), gradient_as_bucket_view=True)
    assert_same_gradients(model, lambda: model(batch()).mean())
    assert Net.inside[-1] == NARROW
    if torch.float16 == NARROW:
        before = model.module.first.weight.clone()
        (model(batch()) * 1e4).sum().backward()
        torch.optim.SGD(model.parameters(), 1).step()
        assert torch.equal(model.module.first.weight, before)


def case_small_gradients_survive_and_are_never_seen_scaled():
    model, seen = Net(), {}
    model.first.weight.register_hook(lambda gradient: seen.update(weight=gradient.clone()))
    model.last.register_full_backward_hook(lambda _, __, given: seen.update(module=given[0]))

    def look():
        model.zero_grad()
        for _ in range(2):  # accumulated, with a weight that is also used outside the model
            result = model(batch())
            doubled = result * 2
            doubled.retain_grad()
            (1e-7 * (doubled.mean() + model.first.weight.square().mean())).backward()
        direct = torch.autograd.grad(1e-7 * model(batch()).mean(), model.first.bias)[0]
        return [model.first.weight.grad.clone(), doubled.grad, direct, *seen.values()]

    for narrow, exact in zip(look(), in_float32(look)):
        assert_near(narrow, exact)
    assert NARROW in Net.inside


if torch.float16 == NARROW:

    def case_a_step_that_overflows_is_skipped():
        from torch.optim.optimizer import register_optimizer_step_post_hook

        model, steps = Net(), []
        optimizers = [torch.optim.AdamW(part.parameters()) for part in (model.first, model.last)]
        register_optimizer_step_post_hook(lambda *_: steps.append(1))

        def step(factor):
            before = torch.nn.utils.parameters_to_vector(model.parameters())
            model.zero_grad()
            (model(batch()) - model(batch()).detach()).mul(factor).mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True)
            optimizers[0].step()
            optimizers[1].step(lambda: None)
            return int((before != torch.nn.utils.parameters_to_vector(model.parameters())).sum())

        assert [step(1), step(1e4)] == [97, 0] and len(steps) == 4
        assert [step(1e4) for _ in range(4)][-1] == 97

    def case_a_late_overflow_in_the_model_leaves_its_statistics_finite():
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        for factor in (1, 1, 1e6):
            assert model(batch() * factor).isfinite().all()
        assert model[1].running_var.isfinite().all() and "not finite" in said()


run_cases(globals())
