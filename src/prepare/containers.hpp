#pragma once

#include <string>
#include <vector>

namespace gpuseat {

// A line for each way in which `command` would start a container outside its seat.
std::vector<std::string> container_warnings(char* const* command);

}  // namespace gpuseat
