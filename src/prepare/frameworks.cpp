#include "prepare/frameworks.hpp"

namespace gpuseat {

void prepare_frameworks(Environment& environment, const Request& request) {
  const bool grows = request.alloc == AllocMode::growth;
  // The user's own variable beats a default or a habit, but not a flag on this command.
  const auto set_mode = [&](const char* name, bool value) {
    const char* text = value ? "true" : "false";
    request.alloc_is_flag ? environment.set(name, text) : environment.set_default(name, text);
  };
  set_mode("TF_FORCE_GPU_ALLOW_GROWTH", grows);
  set_mode("XLA_PYTHON_CLIENT_PREALLOCATE", !grows);
}

void prepare_frameworks_for_cpu(Environment& environment) {
  // Otherwise JAX's CUDA plugin reports the hidden GPUs as an error.
  environment.set("JAX_PLATFORMS", "cpu");
}

}  // namespace gpuseat
