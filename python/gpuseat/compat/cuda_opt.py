"""Replaces the widely pasted "TF CUDA optimization options" snippet. Horovod is not needed."""

from __future__ import annotations

import os
import warnings
from importlib import metadata
from typing import TYPE_CHECKING

from gpuseat._status import usable_cores

if TYPE_CHECKING:
    import tensorflow as tf

_VARIABLES = {
    "CUDA_CACHE_DISABLE": "0",
    "HOROVOD_GPU_ALLREDUCE": "NCCL",
    "TF_ADJUST_HUE_FUSED": "1",
    "TF_ADJUST_SATURATION_FUSED": "1",
    "TF_AUTOTUNE_THRESHOLD": "2",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_DISABLE_NVTX_RANGES": "1",
    "TF_ENABLE_CUBLAS_TENSOR_OP_MATH_FP32": "1",
    "TF_ENABLE_CUDNN_RNN_TENSOR_OP_MATH_FP32": "1",
    "TF_ENABLE_CUDNN_TENSOR_OP_MATH_FP32": "1",
    "TF_ENABLE_WINOGRAD_NONFUSED": "1",
    "TF_GPU_THREAD_MODE": "gpu_private",
    "TF_SYNC_ON_FINISH": "0",
    "TF_USE_CUDNN_BATCHNORM_SPATIAL_PERSISTENT": "1",
}
_MIXED_PRECISION = "TF_ENABLE_AUTO_MIXED_PRECISION"
_DISTRIBUTIONS = ("tensorflow", "tensorflow-gpu", "tensorflow-cpu", "tf-nightly")

_has_warned = False


def is_using_hvd() -> bool:
    """Whether Open MPI started this process."""
    return "OMPI_COMM_WORLD_RANK" in os.environ and "OMPI_COMM_WORLD_SIZE" in os.environ


def _local(quantity: str) -> int:
    name = f"OMPI_COMM_WORLD_LOCAL_{quantity}"
    if name not in os.environ:
        name = f"OMPI_COMM_WORLD_{quantity}"
    text = os.environ[name]
    if not text.isdecimal() or (quantity == "SIZE" and int(text) == 0):
        raise ValueError(f"{name}={text!r} is not a valid {quantity.lower()}; let mpirun set it")
    return int(text)


def _release_that_ignores_mixed_precision() -> str | None:
    """Only NVIDIA's own builds read the variables. Importing TensorFlow would be too early."""
    for distribution in _DISTRIBUTIONS:
        try:
            version = metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
        return None if "+nv" in version else version
    return None


def cuda_opt(use_mixed_precision: bool = True) -> None:
    """Sets the snippet's variables. Call it before importing TensorFlow."""
    global _has_warned
    ranks = _local("SIZE") if is_using_hvd() else 1
    os.environ.update(_VARIABLES, TF_GPU_THREAD_COUNT=str(ranks))
    if not use_mixed_precision:
        return
    for suffix in ("", "_GRAPH_REWRITE", "_LOSS_SCALING"):
        os.environ[_MIXED_PRECISION + suffix] = "1"
    if not _has_warned and (release := _release_that_ignores_mixed_precision()):
        _has_warned = True
        warnings.warn(
            f"TensorFlow {release} ignores the {_MIXED_PRECISION} variables; "
            "call gpuseat.tensorflow.enable_mixed_precision() to get mixed precision",
            stacklevel=2,
        )


def get_session_config(is_training: bool, use_xla: bool = True) -> tf.compat.v1.ConfigProto:
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, log_device_placement=False)
    config.gpu_options.allow_growth = True
    config.gpu_options.force_gpu_compatible = True
    if is_using_hvd():
        config.gpu_options.visible_device_list = str(_local("RANK"))
    if is_training:
        config.intra_op_parallelism_threads = 1
        config.inter_op_parallelism_threads = (
            max(2, usable_cores() // _local("SIZE") - 2) if is_using_hvd() else 4
        )
    if use_xla:
        os.environ["TF_ENABLE_XLA"] = "1"
        config.graph_options.optimizer_options.global_jit_level = tf.compat.v1.OptimizerOptions.ON_1
    return config
