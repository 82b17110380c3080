#pragma once

#include "prepare/environment.hpp"

namespace gpuseat {

// Sets the variables that TensorFlow and JAX read. PyTorch needs none: it always grows on demand.
void prepare_frameworks(Environment& environment, const Request& request);
void prepare_frameworks_for_cpu(Environment& environment);

// What their allocators may take of a slice of `size` bytes, if they are to stay inside it.
Bytes framework_allowance(const Seat& seat, Bytes size);

// Lets them use all of a slice, through the start-up hook in `support_directory`.
void size_frameworks(Environment& environment, const Seat& seat,
                     const std::string& support_directory);

}  // namespace gpuseat
