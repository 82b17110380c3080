// Each function throws std::runtime_error on failure.
#pragma once

#include <string>

#include "launcher/machine_file.hpp"

namespace sim {

// Creates or joins the state at `path` (anonymous if empty), attaches it and adds the faults.
// Returns its location, for GPUSIM_STATE.
std::string set_up_state(const Description& description, const std::string& path);

// Attaches an existing state.
State& join_state(const std::string& location);

}  // namespace sim
