#include "gpu/tensor_cores.hpp"

#include <algorithm>

#include "util/text.hpp"

namespace gpuseat {
namespace {

// The TU116 and TU117 chips have compute capability 7.5 without them, and only the name tells.
bool is_turing_without_tensor_cores(const Device& device) {
  constexpr std::string_view k_models[] = {"MX450", "MX550", "T400",  "T500",  "T550",
                                           "T600",  "T1000", "T1200", "T2000", "30HX"};
  const std::string name = uppercase(device.name);
  return device.compute_capability == ComputeCapability{7, 5} &&
         (name.find("GTX 16") != std::string::npos ||
          std::ranges::any_of(split(name, ' '), [&](std::string_view word) {
            return std::ranges::count(k_models, word) > 0;
          }));
}

}  // namespace

TensorCores tensor_cores_of(const Device& device) {
  const int major = device.compute_capability.value_or(ComputeCapability{}).major;
  if (major < 7 || is_turing_without_tensor_cores(device)) {
    return TensorCores::none;
  }
  return major < 8 ? TensorCores::float16 : TensorCores::bfloat16;
}

std::string_view half_type(TensorCores cores) {
  constexpr std::string_view k_types[] = {"", "float16", "bfloat16"};
  return k_types[static_cast<int>(cores)];
}

}  // namespace gpuseat
