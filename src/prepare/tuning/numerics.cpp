#include "prepare/tuning/numerics.hpp"

#include <fmt/core.h>

#include "gpu/tensor_cores.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

struct Weakest {
  TensorCores cores = TensorCores::none;
  std::string name = "the CPU";
};

Weakest weakest_card(const TuningContext& context) {
  if (context.claim == nullptr) {
    return {};
  }
  context.probe->learn(context.claim->devices, fact::k_name | fact::k_compute_capability);
  const std::vector<Device>& devices = context.probe->machine().devices;
  const Device& device = devices[std::ranges::min(
      context.claim->devices, {}, [&](DeviceId id) { return tensor_cores_of(devices[id]); })];
  return {tensor_cores_of(device), fmt::format("GPU {} ({})", device.label(), device.name)};
}

// A user's `alike` has the same effect as `value`, so it is no conflict.
void offer_unless(Defaults& defaults, const char* name, const char* value, std::string_view alike) {
  if (lowercase(defaults.inherited(name)) != alike) {
    defaults.offer(name, value);
  }
}

void use_full_float32(Defaults& defaults, Environment& environment) {
  defaults.withdraw("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE");
  offer_unless(defaults, "JAX_DEFAULT_MATMUL_PRECISION", "highest", "float32");
  defaults.offer("NVIDIA_TF32_OVERRIDE", "0");
  environment.set("GPUSEAT_FLOAT32_MATH", "full");
}

void use_tf32(Defaults& defaults, Environment& environment) {
  defaults.withdraw("NVIDIA_TF32_OVERRIDE");
  if (environment.value_of("NVIDIA_TF32_OVERRIDE") == "0") {
    environment.note_overruled("NVIDIA_TF32_OVERRIDE", "");
  }
  defaults.offer("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1");
  offer_unless(defaults, "JAX_DEFAULT_MATMUL_PRECISION", "tensorfloat32", "high");
  environment.set("GPUSEAT_FLOAT32_MATH", "tf32");
}

void leave_float32_alone(Defaults& defaults, Environment& environment) {
  for (const char* name : {"NVIDIA_TF32_OVERRIDE", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
                           "JAX_DEFAULT_MATMUL_PRECISION"}) {
    defaults.withdraw(name);
  }
  environment.unset("GPUSEAT_FLOAT32_MATH");
}

void choose_precision(const TuningContext& context, Precision precision, Defaults& defaults,
                      Environment& environment) {
  environment.unset("GPUSEAT_MIXED_DTYPE");
  environment.unset("GPUSEAT_MIXED_ANYWHERE");
  if (precision == Precision::full) {
    use_full_float32(defaults, environment);
    return;
  }
  const Weakest card = weakest_card(context);
  if (card.cores == TensorCores::bfloat16) {
    use_tf32(defaults, environment);
  } else {
    leave_float32_alone(defaults, environment);
  }
  if (precision == Precision::bf16 || precision == Precision::fp16) {
    environment.set("GPUSEAT_MIXED_DTYPE", precision == Precision::bf16 ? "bfloat16" : "float16");
    environment.set("GPUSEAT_MIXED_ANYWHERE", "1");
  } else if (precision == Precision::tf32) {
    if (card.cores != TensorCores::bfloat16) {
      context.listener.remark(fmt::format("no TF32, which {} lacks", card.name),
                              "--min-cc 8.0 asks for a card that has it");
    }
  } else if (card.cores == TensorCores::none) {
    context.listener.remark(fmt::format(
        "no mixed precision, as {} has no tensor cores; computing in float32", card.name));
  } else {
    environment.set("GPUSEAT_MIXED_DTYPE", std::string(half_type(card.cores)));
  }
}

// XLA aborts on a flag that it does not know, so only ones that every release has belong here.
void make_deterministic(Defaults& defaults, Environment& environment) {
  offer_unless(defaults, "TF_DETERMINISTIC_OPS", "1", "true");
  offer_unless(defaults, "CUBLAS_WORKSPACE_CONFIG", ":4096:8", ":16:8");
  defaults.offer_flag("XLA_FLAGS", "--xla_gpu_deterministic_ops=true");
  environment.set("GPUSEAT_REPEATABLE", "1");
}

}  // namespace

void choose_numerics(const TuningContext& context, Defaults& defaults, Environment& environment) {
  const Request& request = context.request;
  const bool uses_xla = request.xla || request.compile;
  if (uses_xla && defaults.offer_flag("TF_XLA_FLAGS", "--tf_xla_auto_jit=2") &&
      context.claim == nullptr) {
    defaults.offer_flag("TF_XLA_FLAGS", "--tf_xla_cpu_global_jit");
  }
  if (request.precision) {
    choose_precision(context, *request.precision, defaults, environment);
  }
  if (request.deterministic) {
    make_deterministic(defaults, environment);
  }
  if (request.xla && request.deterministic && context.claim != nullptr) {
    context.listener.remark(
        "with both --xla and --deterministic, TensorFlow cannot train through max pooling",
        "drop --xla if it raises");
  }
}

}  // namespace gpuseat
