import pytest
from python_jobs import run_script

pytestmark = [pytest.mark.framework, pytest.mark.full]
IMPORT = """
    from gpuseat.compat.locator import GPUOptimizer
    assert "tensorflow" not in sys.modules
    import tensorflow as tf
    optimize = GPUOptimizer.optimize_gpu_memory
    policy = lambda: tf.keras.mixed_precision.global_policy().name
"""


def test_with_no_gpu(framework_lab):
    script = """
    with warns():
        assert GPUOptimizer.setup_mixed_precision() is False and policy() == "float32"
        optimize(), optimize("preallocate"), optimize("limit", 512)
    assert not tf.config.optimizer.get_jit()
    assert "sees no GPU" in printed_by(GPUOptimizer.setup_mixed_precision)
    assert printed_by(GPUOptimizer.enable_xla_compilation) == "XLA compilation enabled\\n"
    assert tf.config.optimizer.get_jit() == "autoclustering"
    """
    run_script(framework_lab("none"), IMPORT + script, "tensorflow")


def test_gpus_that_a_test_makes_up_or_takes_away(framework_lab):
    script = """
    from unittest.mock import MagicMock, patch
    model = tf.keras.Sequential([tf.keras.layers.Dense(2)])
    assert GPUOptimizer.get_optimal_batch_size(model, (4,), max_batch_size=16) == 16
    with patch("tensorflow.config.list_physical_devices", return_value=[]):
        assert GPUOptimizer.setup_mixed_precision() is False
        assert GPUOptimizer.get_optimal_batch_size(model, (4,)) == 32

    def said_for(**details):
        with patch("tensorflow.config.list_physical_devices", return_value=[MagicMock()]):
            with patch("tensorflow.config.experimental.get_device_details", return_value=details):
                return printed_by(GPUOptimizer.setup_mixed_precision)

    assert "has an unknown one" in said_for()
    assert "has 6.1" in said_for(compute_capability=(6, 1)) and policy() == "float32"
    # It has no tensor cores, but the original goes by the number.
    said = said_for(compute_capability=(7, 5), device_name="NVIDIA GeForce GTX 1660 Ti")
    assert "enabled (compute capability 7.5)" in said and policy() == "mixed_float16"
    """
    run_script(framework_lab("laptop"), IMPORT + script, "tensorflow")


@pytest.mark.parametrize("keras", ["2", "3"])
def test_mixed_precision_judges_every_visible_gpu(framework_lab, keras):
    script = f"""
    assert tf.keras.layers.Dense.__module__.startswith("{"tf_keras" if keras == "2" else "keras"}.")
    gpus = tf.config.list_physical_devices("GPU")
    for visible in (gpus, gpus[::-1]):
        tf.config.set_visible_devices(visible, "GPU")
        assert GPUOptimizer.setup_mixed_precision() is False and policy() == "float32"
    tf.config.set_visible_devices(gpus[1:], "GPU")
    assert GPUOptimizer.setup_mixed_precision() is True and policy() == "mixed_float16"
    assert tf.keras.layers.Dense(1).compute_dtype == "float16"
    optimize()
    growth = [tf.config.experimental.get_memory_growth(gpu) for gpu in gpus]
    assert growth == [None, True, True, True]
    """
    env = {"TF_USE_LEGACY_KERAS": int(keras == "2"), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    run_script(framework_lab("workstation"), IMPORT + script, "tensorflow", env=env)


def test_a_limit_and_what_only_warns(framework_lab):
    script = """
    with warns("'grow' is unknown"): optimize("grow")
    with warns("needs a memory_limit"): optimize("limit")
    with warns("memory_limit must be"): optimize("limit", -1)
    with warns(): optimize(mode="limit", memory_limit=2048)
    with warns("already configured"): optimize("growth")
    tf.fill([4], 1.0)
    assert 2048 <= used_mib()[0] < 2600
    """
    run_script(framework_lab("laptop"), IMPORT + script, "tensorflow")


def test_preallocation_beats_the_seats_growth_and_is_then_fixed(framework_lab):
    script = """
    optimize("preallocate")
    tf.fill([4], 1.0)
    assert used_mib()[0] > 4000
    with warns("already started"): optimize("growth")
    with warns("already started"): optimize("limit", 512)
    """
    run_script(framework_lab("laptop"), IMPORT + script, "tensorflow", under=["gpuseat", "run"])


def test_a_failure_to_set_mixed_precision_warns(framework_lab):
    """Keras 2 is asked for, but cannot be imported."""
    script = """
    sys.modules["tf_keras"] = None
    from gpuseat.compat.locator import GPUOptimizer
    with warns("mixed precision is not set up"):
        assert GPUOptimizer.setup_mixed_precision() is False
    """
    run_script(framework_lab("laptop"), script, "tensorflow", env={"TF_USE_LEGACY_KERAS": 1})
