#include "prepare/frameworks.hpp"

#include <fmt/core.h>

namespace gpuseat {
namespace {

constexpr char k_tensorflow_reserve[] = "GPUSEAT_TENSORFLOW_RESERVE_MIB";
constexpr char k_jax_fraction[] = "GPUSEAT_JAX_FRACTION";

// For what cuBLAS and cuDNN allocate beside the framework's own pool.
Bytes margin_of(Bytes size) {
  return std::max(size / 50, 48 * k_mib);
}

}  // namespace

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

Bytes framework_allowance(const Seat& seat, Bytes size) {
  return saturating_subtract(size, seat.context_bytes + margin_of(size));
}

void size_frameworks(Environment& environment, const Seat& seat,
                     const std::string& support_directory) {
  if (!seat.is_slice()) {
    for (const char* name : {k_tensorflow_reserve, k_jax_fraction}) {
      if (environment_value(name)) {
        environment.set(name, "");  // left over from a slice that this job was started from
      }
    }
    return;
  }
  const Bytes cap = std::ranges::min(seat.shares, {}, &Share::bytes).bytes;
  const Bytes thousandths = framework_allowance(seat, cap) * 1000 / cap;
  environment.put_first("PYTHONPATH", support_directory + "/python");
  environment.set(k_tensorflow_reserve, std::to_string(margin_of(cap) / k_mib));
  environment.set(k_jax_fraction, fmt::format("0.{:03}", std::max<Bytes>(thousandths, 1)));
}

}  // namespace gpuseat
