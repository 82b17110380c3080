#pragma once

#include "prepare/environment.hpp"

namespace gpuseat {

// Sets the variables that TensorFlow and JAX read. PyTorch needs none: it always grows on demand.
void prepare_frameworks(Environment& environment, const Request& request);
void prepare_frameworks_for_cpu(Environment& environment);

// Lets them use all of a slice, through the start-up hook in `support_directory`.
void size_frameworks(Environment& environment, const Seat& seat,
                     const std::string& support_directory);

}  // namespace gpuseat
