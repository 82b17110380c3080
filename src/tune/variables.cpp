#include "tune/variables.hpp"

#include <algorithm>

namespace gpuseat {
namespace {

constexpr std::string_view k_hook = "gpuseat's Python start-up hook";

constexpr Variable k_variables[] = {
    {"CUDA_DEVICE_ORDER", "", "the CUDA driver", "Numbers the cards as nvidia-smi does."},
    {"CUDA_VISIBLE_DEVICES", "", "the CUDA driver", "Shows the job only its own cards."},
    {"GPUSEAT_UUIDS", "", "your scripts", "Names the cards for docker run --gpus."},
    {"TF_FORCE_GPU_ALLOW_GROWTH", "--alloc", "TensorFlow",
     "Takes memory as it is needed (true), or at the start (false)."},
    {"XLA_PYTHON_CLIENT_PREALLOCATE", "--alloc", "JAX",
     "Takes memory as it is needed (false), or at the start (true)."},
    {"JAX_PLATFORMS", "--cpu", "JAX", "Keeps the hidden GPUs from being reported as an error."},

    {"OMP_NUM_THREADS", "--tune", "PyTorch, OpenMP, MKL and OpenBLAS",
     "One thread for each core of this seat's share."},
    {"TF_NUM_INTRAOP_THREADS", "--tune", "TensorFlow",
     "Sizes the pool within an operation to this seat's share of the cores."},
    {"TF_NUM_INTEROP_THREADS", "--tune", "TensorFlow",
     "Sizes the pool between operations to this seat's share of the cores."},
    {"PJRT_NPROC", "--tune", "JAX", "Sizes XLA's pools to this seat's share of the cores."},
    {"TF_GPU_THREAD_MODE", "--tune", "TensorFlow",
     "Gives each GPU threads of its own, so that input work does not delay its kernels."},
    {"CUDA_CACHE_MAXSIZE", "--tune", "the CUDA driver",
     "Keeps up to 4 GiB of kernels compiled at run time, instead of 1."},
    {"JAX_COMPILATION_CACHE_DIR", "--tune", "JAX", "Keeps compiled programs for the next run."},
    {"GPUSEAT_CORE_SHARE", "--tune", k_hook,
     "Lets ranks and nested jobs divide this seat's cores."},

    {"TF_XLA_FLAGS", "--xla", "TensorFlow", "Compiles clusters of operations with XLA."},

    {"NVIDIA_TF32_OVERRIDE", "--precision", "cuBLAS and cuDNN",
     "Turns TF32 off, whatever the program asks for."},
    {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "--precision", "PyTorch",
     "Multiplies float32 matrices in TF32."},
    {"JAX_DEFAULT_MATMUL_PRECISION", "--precision", "JAX",
     "The precision of float32 products and convolutions."},
    {"GPUSEAT_FLOAT32_MATH", "--precision", k_hook,
     "Sets the TF32 switches of TensorFlow and PyTorch that have no variable."},
    {"GPUSEAT_MIXED_DTYPE", "--precision", "gpuseat's Python start-up hook, and your scripts",
     "The weakest card's 16-bit type, for Keras's policy and torch.autocast."},

    {"TF_DETERMINISTIC_OPS", "--deterministic", "TensorFlow",
     "Uses deterministic kernels, and raises where there is none or no seed is set."},
    {"CUBLAS_WORKSPACE_CONFIG", "--deterministic", "cuBLAS, and PyTorch before 2.10",
     "Makes results the same with several streams."},
    {"XLA_FLAGS", "--deterministic", "XLA, in JAX and TensorFlow",
     "Compiles deterministic GPU code."},
    {"GPUSEAT_REPEATABLE", "--deterministic", k_hook,
     "Calls torch.use_deterministic_algorithms, which has no variable."},

    {"PYTHONPATH", "", "Python", "Loads the start-up hook, for what only a call can set."},
    {"GPUSEAT_HOOK_QUIET", "--quiet", k_hook, "Keeps its notices back."},
    {"GPUSEAT_OWN_VARIABLES", "", "gpuseat", "Tells a later gpuseat which values are not yours."},
};

}  // namespace

const Variable* find_variable(std::string_view name) {
  const auto* found = std::ranges::find(k_variables, name, &Variable::name);
  return found != std::end(k_variables) ? found : nullptr;
}

}  // namespace gpuseat
