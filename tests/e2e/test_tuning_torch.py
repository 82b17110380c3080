"""Each tuning option takes effect in a running PyTorch, and the script sees nothing of it."""

import json

import pytest
from lab import REPOSITORY, cards, framework_python
from python_jobs import PACKAGE_PATH, run_script
from two_cores import ON_BOTH

pytestmark = pytest.mark.framework
CASES = REPOSITORY / "tests" / "programs" / "torch_cases"
UNTUNED_TORCH = {
    "threads": 2,
    "workers": 1,
    "tf32": [False, True],
    "autocast": "torch.float16",
    "deterministic": False,
}
TUNED_TORCH = {
    "threads": 1,
    "workers": 0,
    "tf32": [True, True],
    "autocast": "torch.float16",
    "deterministic": True,
}


@pytest.fixture
def lab(make_lab):
    """A seat on it has one of the two cores' worth of threads, but is not bound."""
    return make_lab(cards(2), simulator_options=["--runtime"])


def state(lab, flags=""):
    code = "import json, tuned; print(json.dumps(tuned.torch_state()))"
    under = (*ON_BOTH, "gpuseat", "run", *flags.split())
    return json.loads(run_script(lab, code, "torch", under=under))


def test_torch_without_options_and_with_full_precision(lab):
    assert state(lab) == UNTUNED_TORCH
    assert state(lab, "--precision full") == {**UNTUNED_TORCH, "tf32": [False, False]}


def test_torch_with_every_option_and_then_the_scripts_own_calls(lab):
    script = f"""
    import torch, tuned
    assert tuned.torch_state() == {TUNED_TORCH}
    x = torch.ones(8, 8, device="cuda")
    assert (x @ x).dtype == torch.float32
    with raises(RuntimeError, "deterministic"): torch.ones(4).put_(torch.tensor([0]), torch.ones(1))
    torch.use_deterministic_algorithms(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    assert tuned.torch_state() == {TUNED_TORCH | {"deterministic": False, "tf32": [False, True]}}
    """
    flags = ("--tune", "--precision", "mixed", "--deterministic")
    run_script(lab, script, "torch", under=(*ON_BOTH, "gpuseat", "run", *flags))


@pytest.mark.parametrize("first", ["import torch", pytest.param("", marks=pytest.mark.full)])
def test_claim_tunes_torch_whenever_it_is_imported(lab, first):
    script = f"""
    import tuned; {first}
    gpuseat.claim(tune=True, precision="mixed", deterministic=True)
    assert tuned.torch_state() == {TUNED_TORCH}, tuned.torch_state()
    """
    run_script(lab, script, "torch", under=ON_BOTH)


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("precision", "--cpu --precision bf16"),
        ("precision", "--cpu --precision fp16"),
        (
            "switches",
            "--cpu --channels-last --fused-optimizer --cudnn-benchmark --loader-workers 2",
        ),
        ("compiling", "--cpu --compile --precision bf16 --channels-last --fused-optimizer"),
        ("cuda", "--precision mixed --fused-optimizer --loader-workers 2"),
        ("trainers", "--cpu --precision bf16"),
        pytest.param("trainers", "--cpu --precision fp16", marks=pytest.mark.full),
    ],
)
def test_cases(lab, script, flags):
    command = ("gpuseat", "run", *flags.split(), "--", framework_python("torch"))
    env = {"PYTHONPATH": PACKAGE_PATH, "OMP_NUM_THREADS": 1}
    result = lab.call(*command, CASES / f"{script}.py", env=env, timeout=280)
    assert result.returncode == 0, result.stderr[-4000:]
    errors = json.loads(result.stdout)
    failures = [f"{name} {error}" for name, error in errors.items() if error]
    assert errors and not failures, "\n".join(failures)


def test_a_claim_inside_a_run_patches_once_and_a_release_ends_it(lab):
    script = f"""
    sys.path.append({str(CASES)!r})
    from harness import Net, batch, torch
    with gpuseat.claim(cpu=True, precision="fp16"):
        model = Net()
        model(batch()).sum().backward()
    assert model.last.bias.grad == 8
    model(batch())
    assert Net.inside == [torch.float16, torch.float32], Net.inside
    assert not hasattr(torch.nn.Module.__call__.__wrapped__, "__wrapped__")
    """
    run_script(lab, script, "torch", under=("gpuseat", "run", "--cpu", "--channels-last"))


@pytest.mark.full
def test_the_real_compiler_trains_with_scaled_float16(lab):
    script = f"""
    sys.path.append({str(CASES)!r})
    from harness import assert_near, batch, in_float32, nn, torch
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))

    def gradient():
        model.zero_grad()
        result = model(batch())
        (1e-7 * result.mean()).backward(retain_graph=True)
        return model[0].weight.grad

    exact = in_float32(gradient)
    assert_near(gradient(), exact)
    assert torch._dynamo.utils.counters["aot_autograd"]["ok"] == 1
    assert "GPUSEAT_HOOK_SAID" not in os.environ
    """
    flags = ("--cpu", "--compile", "--precision", "fp16")
    run_script(lab, script, "torch", under=("gpuseat", "run", *flags))


@pytest.mark.full
def test_a_model_runs_uncompiled_without_a_compiler(lab):
    script = """
    import torch
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Softsign())
    with torch.no_grad():
        assert torch.equal(model(torch.ones(2, 4)), model(torch.ones(2, 4)))
    assert os.environ["GPUSEAT_HOOK_SAID"] == "torch-compile-Sequential"
    """
    under = ("gpuseat", "run", "--cpu", "--compile")
    run_script(lab, script, "torch", under=under, env={"CXX": "/nonexistent/c++"})
