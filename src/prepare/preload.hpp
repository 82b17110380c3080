#pragma once

#include "prepare/environment.hpp"

namespace gpuseat {

// Puts the shim first in LD_PRELOAD, once, ahead of whatever is there. Returns why that is not
// possible; empty on success.
std::string add_preload(Environment& environment);

}  // namespace gpuseat
