"""Each tuning option takes effect in the running framework, and without it nothing changes."""

import json
import re

import pytest
from lab import REPOSITORY, cards, framework_python
from python_jobs import run_script, start_script
from two_cores import ON_BOTH

pytestmark = pytest.mark.framework
T4 = cards(name="Tesla T4", compute_capability="7.5")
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
    "autocast": "torch.bfloat16",
    "deterministic": True,
}


@pytest.fixture
def lab(make_lab):
    """A seat on it has one of the two cores' worth of threads, but is not bound."""
    return make_lab(cards(2), simulator_options=["--runtime"])


def state(lab, framework, flags="", then="", env=None):
    code = f"import json, tuned; print(json.dumps(tuned.{framework}_state()))\n{then}"
    under = (*ON_BOTH, "gpuseat", "run", *flags.split())
    return json.loads(run_script(lab, code, framework, under=under, env=env))


def test_torch_without_options_and_with_full_precision(lab):
    assert state(lab, "torch") == UNTUNED_TORCH
    assert state(lab, "torch", "--precision full") == {**UNTUNED_TORCH, "tf32": [False, False]}


def test_torch_with_every_option_and_then_the_scripts_own_calls(lab):
    script = f"""
    import torch, tuned
    assert tuned.torch_state() == {TUNED_TORCH}
    x = torch.ones(8, 8, device="cuda")
    assert (x @ x).dtype == torch.float32
    with torch.autocast("cuda"): assert (x @ x).dtype == torch.bfloat16
    with raises(RuntimeError, "deterministic"): torch.ones(4).put_(torch.tensor([0]), torch.ones(1))
    torch.use_deterministic_algorithms(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    assert tuned.torch_state() == {TUNED_TORCH | {"deterministic": False, "tf32": [False, True]}}
    """
    flags = ("--tune", "--precision", "mixed", "--deterministic")
    job = start_script(lab, script, "torch", under=(*ON_BOTH, "gpuseat", "run", *flags))
    said = job.communicate(timeout=240)[1]
    assert job.returncode == 0 and said.count("PyTorch has no safe switch") == 1, said


@pytest.mark.parametrize("first", ["import torch", pytest.param("", marks=pytest.mark.full)])
def test_claim_tunes_torch_whenever_it_is_imported(lab, first):
    script = f"""
    import tuned; {first}
    gpuseat.claim(tune=True, precision="mixed", deterministic=True)
    assert tuned.torch_state() == {TUNED_TORCH}, tuned.torch_state()
    """
    run_script(lab, script, "torch", under=ON_BOTH)


@pytest.mark.full
def test_tensorflow(lab):
    # NumPy's pool is kept the same, so that only TensorFlow's own threads differ.
    one = {"OMP_NUM_THREADS": 1}
    plain = state(lab, "tensorflow", env=one)
    threads = plain["threads"]
    unchanged = {"cluster": False, "tf32": True, "deterministic": False, "policy": "float32"}
    assert plain == {**unchanged, "threads": threads, "inter_op": 2}
    # One fewer in each pool, and then two private to the GPU.
    shared = state(lab, "tensorflow", "--tune", env={"TF_GPU_THREAD_MODE": "global"})
    assert shared == {**unchanged, "threads": threads - 2, "inter_op": 1}
    assert state(lab, "tensorflow", "--tune") == {**shared, "threads": threads}

    changed = {"cluster": True, "tf32": False, "deterministic": True, "policy": "float32"}
    for where in ("", "--cpu"):
        seen = state(lab, "tensorflow", f"--xla --precision full --deterministic {where}")
        assert seen.items() >= changed.items()


@pytest.mark.full
@pytest.mark.parametrize(
    ("machine", "keras", "expected"),
    [
        (cards(), "keras", "mixed_bfloat16 Adam"),
        (T4, "keras", "mixed_float16 LossScaleOptimizer"),
        (T4, "tf_keras", "mixed_float16 LossScaleOptimizerV3"),
    ],
    ids=["Ampere", "Turing", "Turing, tf-keras"],
)
def test_an_unmodified_keras_script_learns_in_mixed_precision(make_lab, machine, keras, expected):
    script = f"""
    import runpy, {keras} as keras
    from gpuseat import _cuda
    assert not _cuda.has_started()
    sys.modules["keras"] = keras
    keras.backend.clear_session()
    fit = keras.Model.fit

    def fit_and_report(model, *args, **kwargs):
        fit(model, *args, **kwargs)
        print(model.layers[0].dtype_policy.name, type(model.optimizer).__name__)

    keras.Model.fit = fit_and_report
    runpy.run_path({str(REPOSITORY / "examples" / "train_keras.py")!r}, run_name="__main__")
    keras.mixed_precision.set_global_policy("float32")
    assert keras.layers.Dense(1).compute_dtype == "float32"
    """
    under = ("gpuseat", "run", "--precision", "mixed")
    job = start_script(make_lab(machine, "no-cuda"), script, "tensorflow", under=under)
    output, said = job.communicate(timeout=240)
    assert job.returncode == 0, said[-4000:]
    assert expected in output.splitlines() and float(re.search(r"accuracy (\S+)", output)[1]) > 0.93
    assert said.count("train_step of your own") == ("LossScale" in expected)


@pytest.mark.full
def test_claim_tunes_a_tensorflow_that_is_already_imported(lab):
    script = """
    import keras, tf_keras, tuned
    assert keras.mixed_precision.global_policy().name == "float32"
    with warns(): gpuseat.claim(tune=True, xla=True, precision="mixed", deterministic=True)
    expected = {"cluster": True, "deterministic": True, "policy": "mixed_bfloat16", "inter_op": 1}
    assert tuned.tensorflow_state().items() >= expected.items(), tuned.tensorflow_state()
    assert tf_keras.layers.Dense(1).compute_dtype == "bfloat16"
    """
    run_script(lab, script, "tensorflow", under=ON_BOTH)


@pytest.mark.full
def test_claim_gives_way_to_the_scripts_earlier_policy_and_floatx(lab):
    script = """
    import keras, tf_keras
    keras.mixed_precision.set_global_policy("float64")
    tf_keras.backend.set_floatx("float64")
    gpuseat.claim(precision="mixed")
    dtypes = [module.layers.Dense(1).compute_dtype for module in (keras, tf_keras)]
    assert dtypes == ["float64"] * 2, dtypes
    """
    run_script(lab, script, "tensorflow")


@pytest.mark.full
def test_claim_turns_xla_on_for_the_cpu_and_set_jit_does_not_turn_it_off(lab):
    script = """
    import tensorflow, tuned
    gpuseat.claim(cpu=True, xla=True)
    tensorflow.config.optimizer.set_jit(False)
    assert tuned.has_xla_cluster()
    """
    run_script(lab, script, "tensorflow")


def compiled_deterministically(dump):
    assert any(dump.iterdir())
    options = (file.read_text() for file in dump.glob("*.debug_options"))
    return any("xla_gpu_deterministic_ops: true" in text for text in options)


@pytest.mark.full
def test_jax(lab):
    plain, tuned = lab.directory / "plain", lab.directory / "tuned"
    seen = state(lab, "jax", env={"XLA_FLAGS": f"--xla_dump_to={plain}"})
    assert seen == {"precision": [], "threads": 2, "cache": None}
    env = {"XLA_FLAGS": f"--xla_dump_to={tuned}", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    seen = state(lab, "jax", "--tune --precision full --deterministic", env=env)
    cache = lab.directory / ".cache" / "gpuseat" / "jax"
    assert seen == {"precision": ["HIGHEST"], "threads": 1, "cache": str(cache)}
    assert any(cache.iterdir())
    assert compiled_deterministically(tuned) and not compiled_deterministically(plain)
    assert state(lab, "jax", "--precision tf32")["precision"] == ["HIGH]"]


@pytest.mark.full
def test_jax_stays_deterministic_when_the_script_assigns_xla_flags(lab):
    dump = lab.directory / "dump"
    script = f"os.environ['XLA_FLAGS'] = '--xla_dump_to={dump}'; import tuned; tuned.jax_state()"
    run_script(lab, script, "jax", under=("gpuseat", "run", "--deterministic"))
    assert compiled_deterministically(dump)


@pytest.mark.full
def test_claim_tunes_a_jax_that_is_already_imported(lab):
    dump = lab.directory / "dump"
    script = """
    import jax, tuned
    with warns(): gpuseat.claim(tune=True, precision="full", deterministic=True)
    seen = tuned.jax_state()
    assert (seen["precision"], seen["threads"]) == (["HIGHEST"], 1) and seen["cache"], seen
    """
    run_script(lab, script, "jax", under=ON_BOTH, env={"XLA_FLAGS": f"--xla_dump_to={dump}"})
    assert compiled_deterministically(dump)


@pytest.mark.full
def test_gpu_check_runs_every_option_on_both_models(lab):
    check = [REPOSITORY / "scripts" / "gpu-check", "--gpuseat", "gpuseat", "--only", "speed"]
    result = lab.call(*check, "--python", framework_python("torch"), timeout=280)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("means nothing") == 10 and " pass " not in result.stdout
