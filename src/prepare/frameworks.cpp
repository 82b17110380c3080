#include "prepare/frameworks.hpp"

#include <fmt/core.h>

#include "abi/context_size.hpp"

namespace gpuseat {
namespace {

constexpr char k_tensorflow_reserve[] = "GPUSEAT_TENSORFLOW_RESERVE_MIB";
constexpr char k_jax_fraction[] = "GPUSEAT_JAX_FRACTION";

// What libraries allocate beside the framework's own pool, on each card of a slice.
Bytes margin_of(const Seat& seat, const Device& device) {
  const Bytes size = seat.share_of(device.uuid)->bytes;
  // From compute capability 9, each handle of cuBLAS takes 64 MiB and each of cuSOLVER 96.
  const bool has_large_handles =
      !device.compute_capability || device.compute_capability->major >= 9;
  const Bytes handles = std::max(size / 50, (has_large_handles ? 256 : 96) * k_mib);
  // NCCL's buffers take about 600 MiB on an A100. A small slice must keep most of its room.
  const Bytes nccl = seat.shares.size() > 1 ? std::min(640 * k_mib, size / 3) : 0;
  return handles + nccl;
}

}  // namespace

void prepare_frameworks(Environment& environment, const Request& request) {
  const bool grows = request.alloc == AllocMode::growth;
  // The user's own variable beats a default or a config file, but not a flag on this command.
  const auto set_mode = [&](const char* name, bool value) {
    const char* text = value ? "true" : "false";
    if (request.alloc_is_flag) {
      environment.set(name, text);
    } else {
      environment.set_default(name, text);
    }
  };
  set_mode("TF_FORCE_GPU_ALLOW_GROWTH", grows);
  set_mode("XLA_PYTHON_CLIENT_PREALLOCATE", !grows);
}

void prepare_frameworks_for_cpu(Environment& environment) {
  // Otherwise JAX's CUDA plugin reports the hidden GPUs as an error.
  environment.set("JAX_PLATFORMS", "cpu");
}

Bytes expected_context(const Seat& seat, const Device& device) {
  const ComputeCapability capability = device.compute_capability.value_or(ComputeCapability{});
  return seat.context_bytes.value_or(estimated_context_bytes(capability.major, capability.minor));
}

Bytes framework_allowance(const Seat& seat, const Device& device) {
  return saturating_subtract(seat.share_of(device.uuid)->bytes,
                             expected_context(seat, device) + margin_of(seat, device));
}

void size_frameworks(Environment& environment, const Seat& seat, std::span<const Device> devices,
                     const std::string& support_directory) {
  if (!seat.is_slice()) {
    for (const char* name : {k_tensorflow_reserve, k_jax_fraction}) {
      if (environment.inherited().find(name)) {
        environment.set(name, "");  // left over from a slice that this job was started from
      }
    }
    return;
  }
  // Each framework takes one figure for all of its cards.
  Bytes thousandths = 1000;
  Bytes reserve = 0;
  for (const Device& device : devices) {
    thousandths = std::min(
        thousandths, framework_allowance(seat, device) * 1000 / seat.share_of(device.uuid)->bytes);
    reserve = std::max(reserve, margin_of(seat, device));
  }
  // TensorFlow takes it from what is free once its context has started, but is yet to grow.
  constexpr Bytes k_context_growth = 64 * k_mib;
  if (!seat.context_bytes) {
    reserve += k_context_growth;
  }
  environment.put_first("PYTHONPATH", support_directory + "/python");
  environment.set(k_tensorflow_reserve, std::to_string(reserve / k_mib));
  environment.set(k_jax_fraction, fmt::format("0.{:03}", std::max<Bytes>(thousandths, 1)));
}

}  // namespace gpuseat
