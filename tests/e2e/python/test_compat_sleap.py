"""On the workstation, CUDA's order is the RTX 4090, the two RTX 3090 and the GTX 1080 Ti."""

import pytest
from python_jobs import run_script

pytestmark = [pytest.mark.framework, pytest.mark.full]
IMPORT = """
    from gpuseat.compat.sleap import *
    assert "tensorflow" not in sys.modules
    import tensorflow as tf
"""


def test_with_no_gpu(framework_lab):
    script = """
    assert (get_all_gpus(), get_available_gpus(), get_gpu_memory()) == ([], [], [])
    assert is_gpu_system() is False and get_current_gpu() is None
    for choose in (use_first_gpu, use_last_gpu):
        with raises(IndexError, "0 GPUs"): choose()
    use_cpu_only(), disable_preallocation(), enable_preallocation()
    assert printed_by(summary) == "GPUs: None detected.\\n"
    assert is_initialized() is False
    assert best_logical_device_name() == "/device:CPU:0" and is_initialized() is True
    """
    run_script(framework_lab("none"), IMPORT + script, "tensorflow")


def test_with_one_gpu_and_a_limit(framework_lab):
    script = """
    [gpu] = tf.config.list_physical_devices("GPU")
    assert get_all_gpus() == get_available_gpus() == [gpu] and get_current_gpu() == gpu
    smi = os.popen("nvidia-smi --query-gpu=memory.free --format=csv,noheader,nounits").read()
    assert is_gpu_system() is True and get_gpu_memory() == [int(smi)]
    assert not is_initialized(gpu) and tf.config.experimental.get_memory_growth(gpu) is None
    limit = [tf.config.LogicalDeviceConfiguration(1024)]
    tf.config.set_logical_device_configuration(gpu, limit)
    assert not is_initialized() and tf.config.get_logical_device_configuration(gpu) == limit
    initialize_devices()
    assert is_initialized() and is_initialized(gpu)
    with raises(RuntimeError): use_cpu_only()
    """
    run_script(framework_lab("laptop"), IMPORT + script, "tensorflow")


def test_with_mixed_gpus(framework_lab):
    script = """
    assert [mib // 1024 for mib in get_gpu_memory()] == [23, 23, 23, 10]
    gpus = get_all_gpus()
    assert len(gpus) == 4 and not is_initialized()
    with raises(ValueError, "4 GPUs"): get_current_gpu()
    for index in (4, -5):
        with raises(IndexError, "4 GPUs"): use_gpu(index)
    with raises(TypeError, "device_ind"): use_gpu("1")
    use_cpu_only()
    assert get_current_gpu() is None and get_all_gpus() == gpus and is_gpu_system()
    for choose, index in ((use_first_gpu, 0), (lambda: use_gpu(-3), 1), (use_last_gpu, 3)):
        choose()
        assert get_available_gpus() == [gpus[index]] == tf.config.get_visible_devices("GPU")
    enable_preallocation()
    assert tf.config.experimental.get_memory_growth(gpus[3]) is False
    disable_preallocation()
    lines = [line.strip() for line in printed_by(summary).splitlines()]
    assert lines[0] == "GPUs: 1/4 available" and lines[2] == "Available: False"
    assert lines[-4:] == ["Device: /physical_device:GPU:3", "Available: True",
                          "Initialized: False", "Memory growth: True"]
    assert not is_initialized()
    before = get_gpu_memory()
    with tf.device(best_logical_device_name()):
        block = tf.fill([GIB // 4], 1.0)
    assert 1024 < used_mib()[0] < 3000 and used_mib()[1:] == [0, 0, 0]
    assert get_gpu_memory() == [*before[:3], before[3] - used_mib()[0]]
    """
    run_script(framework_lab("workstation"), IMPORT + script, "tensorflow")


def test_in_a_seat_ids_are_the_seats_and_preallocation_wins(framework_lab):
    script = """
    assert len(get_all_gpus()) == 2 and all(7000 < mib <= 8192 for mib in get_gpu_memory())
    use_gpu(1)
    enable_preallocation()
    tf.fill([4], 1.0)
    assert used_mib()[1] > 6000 and used_mib()[3] < 1000, used_mib()
    """
    under = ["gpuseat", "run", "--device", "3,1", "--memory", "8G"]
    run_script(framework_lab("workstation"), IMPORT + script, "tensorflow", under=under)
