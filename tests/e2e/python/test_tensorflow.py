"""gpuseat.tensorflow and claim(), with TensorFlow's CUDA build."""

import pytest
from lab import GIB, cards
from python_jobs import run_script

pytestmark = [pytest.mark.framework, pytest.mark.full]


def test_devices_logical_devices_and_threads(framework_lab):
    script = """
    setup = gpuseat.tensorflow
    assert "tensorflow" not in sys.modules
    assert len(setup.list_gpus()) == 4
    setup.select_gpus([0, -1])
    with raises(IndexError, "indices", "4 GPUs"): setup.select_gpus([1, 4])
    with raises(TypeError, "indices"): setup.select_gpus("0")
    with raises(gpuseat.RequestError, "twice"): setup.select_gpus([3, -1])
    with raises(TypeError, "mib"): setup.limit_memory("1G")
    with raises(gpuseat.RequestError, "mib"): setup.limit_memory(float("nan"))
    with raises(gpuseat.RequestError, "logical_devices"): setup.limit_memory(9, logical_devices=0)
    with raises(TypeError, "inter_op"): setup.set_threads(intra_op=1, inter_op=1.5)
    assert [gpu.name[-5:] for gpu in setup.visible_gpus()] == ["GPU:0", "GPU:3"]
    setup.limit_memory(1024, logical_devices=2)
    setup.set_threads(intra_op=3, inter_op=2)
    assert not setup.is_initialized()

    import tensorflow as tf
    assert setup.best_device() == "/device:GPU:0" and setup.is_initialized()
    assert len(tf.config.list_logical_devices("GPU")) == 4
    assert tf.config.threading.get_intra_op_parallelism_threads() == 3
    assert tf.config.threading.get_inter_op_parallelism_threads() == 2
    setup.select_gpus([0, 3])
    for late in (setup.hide_gpus, setup.use_memory_growth, lambda: setup.limit_memory(512),
                 lambda: setup.set_threads(intra_op=1), gpuseat.claim):
        with raises(gpuseat.TooLateError, "already started"): late()
    """
    run_script(framework_lab("workstation"), script, "tensorflow")


@pytest.mark.parametrize(
    "beginning",
    [
        """
    seat = gpuseat.claim(memory="4G")
    import tensorflow as tf
    tf.config.experimental.set_memory_growth(tf.config.list_physical_devices("GPU")[0], True)
    """,
        """
    import keras, tensorflow as tf
    seat = gpuseat.claim(memory="4G", alloc="preallocate")
    gpuseat.tensorflow.limit_memory(8192)
    with warns("limited to the 3424 MiB"): gpuseat.tensorflow.initialize()
    """,
    ],
    ids=["imported later, sets growth", "imported first, asks for more"],
)
def test_a_slice_uses_tensorflows_limit(framework_lab, beginning):
    lab = framework_lab(cards(2))
    script = """
    assert seat.cap == "framework"
    block = tf.fill([3 * GIB // 4], 1.0)
    with raises(tf.errors.ResourceExhaustedError): tf.fill([GIB // 4], 1.0)
    """
    run_script(lab, beginning + script, "tensorflow")
    unused, used = lab.simulated_use()
    assert unused["peak"] == 0 and 3 * GIB < used["peak"] <= 4 * GIB
