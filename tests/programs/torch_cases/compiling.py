"""For `--cpu --compile --precision bf16 --channels-last --fused-optimizer`."""

import copy
import io

import torch
from harness import NARROW, assert_near, batch, run_cases, said, without
from torch import nn

RUNS = []
compile_for_real = torch.compile


def backend(graph, inputs):
    """Generates no code, which would take most of a minute."""

    def run(*given):
        results = graph(*given)
        RUNS.append(results[0].dtype)
        return results

    return run


torch.compile = lambda function, **options: compile_for_real(function, backend=backend, **options)


def layers():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))


def train(model, x, steps=3):
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = (model(x) - 1).square().mean()
        loss.backward()
        optimizer.step()
    return loss


def case_all_switches_combine_and_the_model_is_unchanged():
    model = nn.Sequential(nn.Conv2d(2, 2, 3), nn.Flatten(), nn.Linear(8, 1))
    twin, x, file = copy.deepcopy(model), torch.randn(2, 2, 4, 4), io.BytesIO()
    assert_near(train(model, x), without("GPUSEAT_HOOK_COMPILE", lambda: train(twin, x)))
    assert RUNS == [NARROW] * 2 and list(model.state_dict()) == list(twin.state_dict())
    torch.save(model, file)
    assert b"gpuseat" not in file.getvalue() and not said()
    other = copy.deepcopy(model)
    nn.init.constant_(other[2].bias, 9)
    assert train(other, x) > 9 * train(model, x)
    seen = []
    model[0].register_forward_hook(lambda *given: seen.append(given[2].dtype))
    model(x)
    assert seen == [torch.float32] and "it has hooks" in said()


def case_the_scripts_own_compile_wins():
    train(torch.compile(layers(), fullgraph=True), batch())
    model = layers()
    train(nn.Sequential(torch.compile(model)), batch())
    assert RUNS == [NARROW] * 6 and not said()
    step = torch.compile(lambda x: model(x).sum(), fullgraph=True)
    step(batch()).backward()
    assert RUNS[6:] == [torch.float32]


def case_graph_breaks_in_many_classes_share_no_limit():
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    torch._dynamo.config.recompile_limit = 2

    def kind(number):
        names = {"nn": nn, "torch": torch}
        exec(f"def forward(self, x): torch._dynamo.graph_break(); return x + {number}", names)
        return type(f"Layer{number}", (nn.Module,), {"forward": names["forward"]})()

    class Chain(nn.Module):
        def __init__(self):
            super().__init__()
            self.start, self.a, self.b, self.c = nn.Linear(4, 1), kind(0), kind(1), kind(2)

        def forward(self, x):
            return self.c(self.b(self.a(self.start(x))))

    train(Chain(), batch())
    assert len(RUNS) == 8 and not said(), (RUNS, said())


def case_second_derivatives_stay_eager():
    model = layers()
    for _ in range(3):
        slopes = torch.autograd.grad(model(batch()).sum(), model[0].weight, create_graph=True)
        slopes[0].square().sum().backward()
    assert not RUNS and "--compile is off" in said()


def case_a_compiler_that_fails():
    torch.compile = lambda function: compile_for_real(function, backend=lambda *_: 1 / 0)
    assert train(layers(), batch()).isfinite()
    assert "leaves Sequential uncompiled" in said() and "keeps" not in said()


run_cases(globals())
