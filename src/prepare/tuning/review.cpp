#include "prepare/tuning/review.hpp"

#include <fmt/core.h>

#include "prepare/variables.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

struct Advice {
  const char* name;
  std::string_view value;  // empty for any
  std::string_view kind;
  std::string_view message;
};

constexpr std::string_view k_unread = "TensorFlow does not read it; remove it";
constexpr std::string_view k_for_mixed =
    "only NVIDIA's own containers read it; use --precision mixed";
constexpr std::string_view k_for_tf32 = "TensorFlow does not read it; use --precision tf32";

constexpr Advice k_advice[] = {
    {"TF_ENABLE_AUTO_MIXED_PRECISION", "", "obsolete", k_for_mixed},
    {"TF_ENABLE_AUTO_MIXED_PRECISION_GRAPH_REWRITE", "", "obsolete", k_for_mixed},
    {"TF_ENABLE_AUTO_MIXED_PRECISION_LOSS_SCALING", "", "obsolete", k_for_mixed},
    {"TF_ENABLE_CUBLAS_TENSOR_OP_MATH_FP32", "", "obsolete", k_for_tf32},
    {"TF_ENABLE_CUDNN_TENSOR_OP_MATH_FP32", "", "obsolete", k_for_tf32},
    {"TF_ENABLE_CUDNN_RNN_TENSOR_OP_MATH_FP32", "", "obsolete", k_for_tf32},
    {"TF_ADJUST_HUE_FUSED", "", "obsolete", k_unread},
    {"TF_ADJUST_SATURATION_FUSED", "", "obsolete", k_unread},
    {"TF_DISABLE_NVTX_RANGES", "", "obsolete", k_unread},
    {"TF_ENABLE_XLA", "", "obsolete", "TensorFlow does not read it; use --xla"},
    {"TF_SYNC_ON_FINISH", "", "obsolete", "only TF1-style graph runs read it"},
    {"HOROVOD_GPU_ALLREDUCE", "", "obsolete", "it is read only while Horovod is built; remove it"},
    {"XLA_PYTHON_CLIENT_MEM_FRACTION", "", "obsolete",
     "JAX has deprecated it; use XLA_CLIENT_MEM_FRACTION, or --memory"},
    {"TF_ENABLE_WINOGRAD_NONFUSED", "1", "redundant", "that is TensorFlow's default"},
    {"CUDA_CACHE_DISABLE", "0", "redundant", "that is the driver's default"},
    {"TF_USE_CUDNN_BATCHNORM_SPATIAL_PERSISTENT", "1", "risky",
     "this kind of batch normalisation can overflow; remove it"},
    {"TF_CPP_MIN_LOG_LEVEL", "3", "risky",
     "it hides the errors that 'gpuseat explain' needs; use 2"},
};

// Collects remarks on the variables that the user has set.
class Review {
public:
  explicit Review(const Environment& environment) : m_environment(environment) {}

  void add(const std::string& name, std::string_view kind, std::string_view message) {
    if (const std::string_view value = inherited(name); !value.empty()) {
      m_remarks.push_back({name, std::string(value), kind, std::string(message)});
    }
  }

  void conflict_if(bool condition, const char* name, std::string_view message) {
    if (condition) {
      add(name, "conflict", message);
    }
  }

  std::string_view inherited(std::string_view name) const {
    return m_environment.inherited().text(name);
  }
  std::string_view job_has(const char* name) const { return m_environment.value_of(name); }
  std::vector<Remark> take() { return std::move(m_remarks); }

private:
  const Environment& m_environment;
  std::vector<Remark> m_remarks;
};

void review_allocation(Review& review, const Request& request) {
  const bool grows = request.alloc == AllocMode::growth;
  for (const auto& [name, wanted] : {std::pair{"TF_FORCE_GPU_ALLOW_GROWTH", grows},
                                     std::pair{"XLA_PYTHON_CLIENT_PREALLOCATE", !grows}}) {
    const std::string text = lowercase(review.inherited(name));
    review.conflict_if(!request.cpu && (text != "false" && text != "0") != wanted, name,
                       request.alloc_is_flag
                           ? "--alloc replaces it"
                           : "it wins over the allocation mode, unless you give --alloc");
  }
  review.conflict_if(!review.job_has("XLA_CLIENT_MEM_FRACTION").empty(),
                     "XLA_PYTHON_CLIENT_MEM_FRACTION",
                     "with XLA_CLIENT_MEM_FRACTION too, JAX falls back to the CPU; remove either");
  review.conflict_if(!review.job_has("PYTORCH_CUDA_ALLOC_CONF").empty(), "PYTORCH_ALLOC_CONF",
                     "PYTORCH_CUDA_ALLOC_CONF hides it; put all of it there");
}

void review_speed(Review& review, const Request& request) {
  const std::string_view threads = review.job_has("OMP_NUM_THREADS");
  for (const auto& [name, where] :
       {std::pair{"MKL_NUM_THREADS", "PyTorch and MKL"}, {"OPENBLAS_NUM_THREADS", "OpenBLAS"}}) {
    review.conflict_if(!threads.empty() && review.job_has(name) != threads, name,
                       fmt::format("it wins over OMP_NUM_THREADS={} in {}", threads, where));
  }
  review.conflict_if(request.tune && review.job_has("PJRT_NPROC").empty(), "NPROC",
                     "it sizes JAX's pools in place of --tune");
  review.conflict_if(request.tune && review.job_has("CUDA_CACHE_DISABLE") == "1",
                     "CUDA_CACHE_DISABLE", "it turns off the cache that --tune enlarges");
  review.conflict_if(request.tune && review.job_has("CUDA_LAUNCH_BLOCKING") == "1",
                     "CUDA_LAUNCH_BLOCKING", "it makes every kernel launch wait, despite --tune");
}

void review_precision(Review& review) {
  const bool forbids_tf32 = review.job_has("NVIDIA_TF32_OVERRIDE") == "0";
  review.conflict_if(forbids_tf32 && review.job_has("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE") == "1" &&
                         review.job_has("GPUSEAT_FLOAT32_MATH") != "tf32",
                     "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
                     "NVIDIA_TF32_OVERRIDE=0 turns TF32 off all the same");
}

}  // namespace

std::string describe_overruled(const Environment::Overruled& overruled) {
  const Variable* variable = find_variable(overruled.name);
  if (overruled.wanted.empty()) {
    return fmt::format("it wins over {}, until you unset it", variable->option);
  }
  return fmt::format("it wins over {}, which needs {}; unset it to get that", variable->option,
                     overruled.wanted);
}

std::vector<Remark> review_environment(const Request& request, const Environment& environment) {
  Review review(environment);
  for (const Environment::Overruled& overruled : environment.overruled()) {
    review.add(overruled.name, "conflict", describe_overruled(overruled));
  }
  review_allocation(review, request);
  review_speed(review, request);
  review_precision(review);
  for (const Advice& advice : k_advice) {
    if (advice.value.empty() || advice.value == review.inherited(advice.name)) {
      review.add(advice.name, advice.kind, advice.message);
    }
  }
  return review.take();
}

}  // namespace gpuseat
