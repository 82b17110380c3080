#pragma once

#include <string>

namespace sim {

// Points this process's environment at the stand-ins and at the state in `location`.
void enter_simulator(const std::string& location);

}  // namespace sim
