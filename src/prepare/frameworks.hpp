#pragma once

#include "prepare/environment.hpp"

namespace gpuseat {

// Sets the variables that TensorFlow and JAX read. PyTorch needs none: it always grows on demand.
void prepare_frameworks(Environment& environment, const Request& request);
void prepare_frameworks_for_cpu(Environment& environment);

}  // namespace gpuseat
