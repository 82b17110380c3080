"""Each tuning option takes effect in TensorFlow, and without it nothing changes."""

import json

import pytest
from lab import cards
from python_jobs import run_script
from two_cores import ON_BOTH, TUNE, TWO_NODES

pytestmark = [pytest.mark.framework, pytest.mark.full]


@pytest.fixture
def lab(make_lab):
    """A seat on it has one of the two cores' worth of threads, but is not bound."""
    return make_lab(cards(2), simulator_options=["--runtime"])


def state(lab, flags="", env=None):
    code = "import json, tuned; print(json.dumps(tuned.tensorflow_state()))"
    under = (*ON_BOTH, "gpuseat", "run", *flags.split())
    return json.loads(run_script(lab, code, "tensorflow", under=under, env=env))


def test_each_option(lab):
    # NumPy's pool is kept the same, so that only TensorFlow's own threads differ.
    plain = state(lab, env={"OMP_NUM_THREADS": 1})
    threads = plain["threads"]
    unchanged = {"cluster": False, "tf32": True, "deterministic": False, "inter_op": 2}
    assert plain == {**unchanged, "threads": threads}
    # One fewer within operations, and then two private to the GPU.
    shared = state(lab, "--tune", env={"TF_GPU_THREAD_MODE": "global"})
    assert shared == {**unchanged, "threads": threads - 1}
    assert state(lab, "--tune") == {**unchanged, "threads": threads + 1}

    changed = {"cluster": True, "tf32": False, "deterministic": True}
    for where in ("", "--cpu"):
        seen = state(lab, f"--xla --precision full --deterministic {where}")
        assert seen.items() >= changed.items()


@pytest.mark.parametrize("machine", [cards(2), TWO_NODES], ids=["one thread", "bound to one CPU"])
def test_tune_does_not_hang_a_nested_py_function(make_lab, machine):
    script = """
    import faulthandler, numpy as np, tensorflow as tf
    faulthandler.dump_traceback_later(20, exit=True)
    assert os.environ["TF_NUM_INTRAOP_THREADS"] == "1"

    def through(wrap, function):
        return tf.function(lambda x: wrap(function, [x], tf.float32), autograph=False)

    square = tf.function(lambda x: tf.matmul(x, x) + tf.matmul(x + 1, x), autograph=False)
    ones = tf.ones((256, 256))
    for wrap in (tf.py_function, tf.numpy_function):
        inner = through(wrap, lambda x: np.asarray(x) + 1)
        assert through(wrap, lambda x: inner(x).numpy())(ones)[0, 0] == 2
        outer = through(wrap, lambda x: square(x).numpy())
        assert outer(ones)[0, 0] == 768
        rows = tf.data.Dataset.from_tensors(ones).repeat(4).map(outer, tf.data.AUTOTUNE).prefetch(2)
        again = tf.data.Dataset.from_generator(lambda: iter(rows), tf.float32)
        assert [row[0, 0] for row in again] == [768] * 4
    """
    run_script(make_lab(machine, "no-cuda"), script, "tensorflow", under=(*ON_BOTH, *TUNE))


def test_claim_tunes_a_tensorflow_that_is_already_imported(lab):
    script = """
    import keras, tf_keras, tuned
    assert keras.mixed_precision.global_policy().name == "float32"
    with warns(): seat = gpuseat.claim(tune=True, xla=True, precision="mixed", deterministic=True)
    expected = {"cluster": True, "deterministic": True, "inter_op": 2}
    assert tuned.tensorflow_state().items() >= expected.items(), tuned.tensorflow_state()
    assert tuned.product_type(keras) == tuned.product_type(tf_keras) == "bfloat16"
    seat.release()
    assert tuned.product_type(keras) == tuned.product_type(tf_keras) == "float32"
    """
    run_script(lab, script, "tensorflow", under=ON_BOTH)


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


def test_claim_turns_xla_on_for_the_cpu_and_set_jit_does_not_turn_it_off(lab):
    script = """
    import tensorflow, tuned
    gpuseat.claim(cpu=True, xla=True)
    tensorflow.config.optimizer.set_jit(False)
    assert tuned.has_xla_cluster()
    """
    run_script(lab, script, "tensorflow")
