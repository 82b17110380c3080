#pragma once

#include <string>

#include "state/layout.hpp"

namespace sim {

// Each card's and each process's use and peak, as JSON.
std::string report(State& shared);

}  // namespace sim
