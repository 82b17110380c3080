import json
import os

import pytest
from python_jobs import run_script

IMPORT = "\n    from gpuseat.compat.cuda_opt import *"
SECOND_HOST = {
    "OMPI_COMM_WORLD_RANK": 5,
    "OMPI_COMM_WORLD_SIZE": 8,
    "OMPI_COMM_WORLD_LOCAL_RANK": 1,
    "OMPI_COMM_WORLD_LOCAL_SIZE": 4,
}
ONES = """TF_USE_CUDNN_BATCHNORM_SPATIAL_PERSISTENT TF_ADJUST_HUE_FUSED TF_ADJUST_SATURATION_FUSED
TF_ENABLE_WINOGRAD_NONFUSED TF_DISABLE_NVTX_RANGES TF_ENABLE_CUBLAS_TENSOR_OP_MATH_FP32
TF_ENABLE_CUDNN_TENSOR_OP_MATH_FP32 TF_ENABLE_CUDNN_RNN_TENSOR_OP_MATH_FP32"""
MIXED = """TF_ENABLE_AUTO_MIXED_PRECISION TF_ENABLE_AUTO_MIXED_PRECISION_GRAPH_REWRITE
TF_ENABLE_AUTO_MIXED_PRECISION_LOSS_SCALING"""


@pytest.mark.parametrize(
    ("argument", "env", "ranks"),
    [("", {}, "1"), ("False", SECOND_HOST, "4"), ("True", {"OMPI_COMM_WORLD_SIZE": 8}, "1")],
)
def test_sets_exactly_the_snippets_variables(single, argument, env, ranks):
    script = f"""
    import json
    assert is_using_hvd() is {ranks != "1"}
    before = set(os.environ.items())
    cuda_opt({argument})
    print(json.dumps(dict(os.environ.items() - before)))
    """
    assert json.loads(run_script(single, IMPORT + script, env=env)) == {
        **dict.fromkeys(ONES.split() + (MIXED.split() if argument != "False" else []), "1"),
        "CUDA_CACHE_DISABLE": "0",
        "TF_SYNC_ON_FINISH": "0",
        "HOROVOD_GPU_ALLREDUCE": "NCCL",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_GPU_THREAD_MODE": "gpu_private",
        "TF_AUTOTUNE_THRESHOLD": "2",
        "TF_GPU_THREAD_COUNT": ranks,
    }


def test_the_usable_cores_are_the_programs(single):
    script = """
    import os
    os.environ.update(SLURM_JOB_ID="1", SLURM_CPUS_ON_NODE="1")
    from gpuseat.compat.cuda_opt import usable_cores
    assert usable_cores() == 1
    """
    run_script(single, script)


@pytest.mark.framework
@pytest.mark.full
def test_the_warning_and_the_session(framework_lab):
    lab = framework_lab("workstation")
    script = f"""
    with warns(): cuda_opt(use_mixed_precision=False)
    with warns("ignores", "gpuseat.tensorflow.enable_mixed_precision()"): cuda_opt(), cuda_opt()
    assert "tensorflow" not in sys.modules
    import tensorflow as tf
    threads = lambda c: (c.intra_op_parallelism_threads, c.inter_op_parallelism_threads)
    jit = lambda c: c.graph_options.optimizer_options.global_jit_level

    config = get_session_config(False, use_xla=False)
    assert isinstance(config, tf.compat.v1.ConfigProto)
    assert config.allow_soft_placement and not config.log_device_placement
    assert config.gpu_options.allow_growth and config.gpu_options.force_gpu_compatible
    assert (threads(config), jit(config), config.gpu_options.visible_device_list) == ((0, 0), 0, "")
    assert "TF_ENABLE_XLA" not in os.environ
    config = get_session_config(is_training=True)
    assert threads(config) == (1, 4) and jit(config) == tf.compat.v1.OptimizerOptions.ON_1
    assert os.environ["TF_ENABLE_XLA"] == "1"

    os.environ.update({{name: str(value) for name, value in {SECOND_HOST}.items()}})
    os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
    config = get_session_config(True)
    assert threads(config) == (1, 2) and config.gpu_options.visible_device_list == "1"
    gpuseat.compat.cuda_opt.usable_cores = lambda: 32
    assert threads(get_session_config(True)) == (1, 32 // 4 - 2)
    with tf.compat.v1.Session(config=config):
        assert [mib > 0 for mib in used_mib()] == [False, True, False, False]
    """
    run_script(lab, IMPORT + script, "tensorflow")
