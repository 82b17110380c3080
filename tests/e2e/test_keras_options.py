"""--precision and --compile leave an unchanged Keras script right, on each backend."""

import re

import pytest
from lab import PROGRAMS, REPOSITORY, cards, framework_python
from python_jobs import start_script

pytestmark = [pytest.mark.framework, pytest.mark.full]
T4 = cards(name="Tesla T4", compute_capability="7.5")
KERAS_PACKAGES = """keras absl h5py h5py.libs markdown_it mdurl ml_dtypes namex optree packaging
pygments rich typing_extensions.py"""


@pytest.fixture(scope="module")
def keras_alone(shared_directory):
    """Keras without TensorFlow, for the other frameworks' environments."""
    (packages,) = framework_python("tensorflow").parents[1].glob("lib/*/site-packages")
    folder = shared_directory / "keras-alone"
    folder.mkdir(exist_ok=True)
    for name in KERAS_PACKAGES.split():
        (folder / name).symlink_to(packages / name)
    return folder


def run_cases(lab, flags, backend, program, *arguments, env=None):
    """Returns gpuseat's notices."""
    command = ("gpuseat", "run", "--cpu", *flags.split(), framework_python(backend))
    variables = {"KERAS_BACKEND": backend, "OMP_NUM_THREADS": 1, **(env or {})}
    result = lab.call(*command, PROGRAMS / program, *arguments, env=variables, timeout=290)
    assert result.returncode == 0 and " ok\n" in result.stdout, (
        result.stdout + result.stderr[-2000:]
    )
    return [line for line in result.stderr.splitlines() if line.startswith("gpuseat:")]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(
    ("backend", "keras"),
    [("tensorflow", "keras"), ("tensorflow", "tf_keras"), ("jax", "keras"), ("torch", "keras")],
)
def test_precision(single, keras_alone, backend, keras, precision):
    env = {} if backend == "tensorflow" else {"PYTHONPATH": keras_alone}
    flags = f"--precision {precision}"
    said = run_cases(single, flags, backend, "keras_precision.py", keras, env=env)
    for words in ("attention layers multiply in", "was given its dtype"):
        assert sum(words in line for line in said) == 1, said


@pytest.mark.parametrize("keras", ["keras", "tf_keras"])
def test_compile(single, keras):
    said = run_cases(single, "--compile", "tensorflow", "keras_compile.py", keras)
    assert len(said) == 1 and "XLA cannot translate it" in said[0], said


@pytest.mark.parametrize(
    ("machine", "expected"), [(cards(), "bfloat16"), (T4, "float16")], ids=["Ampere", "Turing"]
)
def test_mixed_follows_the_card_and_leaves_the_cpu_in_float32(make_lab, machine, expected):
    script = """
    import keras, tf_keras, tensorflow as tf, tuned
    from gpuseat import _cuda
    assert not _cuda.has_started()
    print(tuned.product_type(keras), tuned.product_type(tf_keras))
    """
    under = ("gpuseat", "run", "--precision", "mixed")
    for lab, dtype in [
        (make_lab(machine, simulator_options=["--runtime"]), expected),
        (make_lab(machine, "no-cuda"), "float32"),
    ]:
        output, said = start_script(lab, script, "tensorflow", under=under).communicate(timeout=240)
        assert output.split() == [dtype, dtype], said[-4000:]


def test_the_example_learns_with_both_options(single):
    command = ("gpuseat", "run", "--cpu", "--precision", "fp16", "--compile")
    example = REPOSITORY / "examples" / "train_keras.py"
    result = single.call(*command, framework_python("tensorflow"), example, timeout=240)
    assert result.returncode == 0 and "multiply in float16" in result.stderr, result.stderr[-4000:]
    assert "XLA compiles only parts" not in result.stderr
    assert float(re.search(r"accuracy (\S+)", result.stdout)[1]) > 0.93
