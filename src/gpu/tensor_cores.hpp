#pragma once

#include "gpu/machine.hpp"

namespace gpuseat {

// What a card's tensor cores compute with, weakest first. Those for bfloat16 also do TF32.
enum class TensorCores { none, float16, bfloat16 };

// Needs the device's name and compute capability.
TensorCores tensor_cores_of(const Device& device);

// The 16-bit type for mixed precision; empty for none.
std::string_view half_type(TensorCores cores);

}  // namespace gpuseat
