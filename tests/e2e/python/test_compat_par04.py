import pytest
from python_jobs import run_script

pytestmark = [pytest.mark.framework, pytest.mark.full]
IMPORT = """
    from gpuseat.compat.par04 import GPULimiter
    assert "tensorflow" not in sys.modules
"""


def test_limits_the_named_gpus_and_later_says_that_it_is_too_late(framework_lab):
    script = """
    with raises(TypeError, "_max_gpu_memory_allocation"): GPULimiter("0", "2G")()
    with raises(ValueError, "_max_gpu_memory_allocation"): GPULimiter("0", 0)()
    assert mask() is None
    limiter = GPULimiter(_gpu_ids=" 3, 0", _max_gpu_memory_allocation=1.5)
    assert printed_by(limiter) == "2 Physical GPUs, 2 Logical GPUs\\n" and mask() == "3,0"
    import tensorflow as tf
    for device in ("GPU:0", "GPU:1"):
        with tf.device(device): tf.fill([4], 1.0)
    assert [1536 <= mib < 2100 for mib in used_mib()] == [True, False, False, True]
    late = printed_by(GPULimiter("1", 2))
    assert "Cannot choose GPUs 1: CUDA has already started" in late and mask() == "3,0"
    assert "limit memory" in printed_by(GPULimiter("3,0", 2))
    """
    run_script(framework_lab("workstation"), IMPORT + script, "tensorflow")


@pytest.mark.parametrize(
    ("machine", "missing", "rest"),
    [("none", 0, []), ("laptop", 7, ["1 Physical GPUs, 1 Logical GPUs"])],
)
def test_reports_an_id_that_does_not_exist(framework_lab, machine, missing, rest):
    output = run_script(framework_lab(machine), IMPORT + "    GPULimiter('0,7', 1)()", "tensorflow")
    assert output.startswith(f"GPU {missing} does not exist") and output.splitlines()[1:] == rest


def test_in_a_seat_ids_are_the_seats(framework_lab):
    lab = framework_lab("workstation")
    script = IMPORT + "    GPULimiter('1,2', 1)()"
    output = run_script(lab, script, "tensorflow", under=["gpuseat", "run", "--device", "1,2"])
    assert output.startswith("GPU 2 does not exist")
    assert [gpu["peak"] > 0 for gpu in lab.simulated_use()] == [False, False, True, False]
