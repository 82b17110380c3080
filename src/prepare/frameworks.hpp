#pragma once

#include "prepare/environment.hpp"

namespace gpuseat {

// Sets the variables that TensorFlow and JAX read. PyTorch needs none: it always grows on demand.
void prepare_frameworks(Environment& environment, const Request& request);
void prepare_frameworks_for_cpu(Environment& environment);

// What a CUDA context in the seat will count for, as far as can be told before it is measured.
Bytes expected_context(const Seat& seat, const Device& device);

// What their allocators may take of a slice on `device`, if they are to stay inside it.
Bytes framework_allowance(const Seat& seat, const Device& device);

// Lets them use all of a slice, through the start-up hook in `support_directory`.
void size_frameworks(Environment& environment, const Seat& seat, std::span<const Device> devices,
                     const std::string& support_directory);

}  // namespace gpuseat
