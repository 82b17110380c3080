#pragma once

#include <string>
#include <vector>

namespace gpuseat {

// A line for each way in which `program` would start a container outside its seat, and then one
// with the command that would not.
std::vector<std::string> container_warnings(char* const* program);

}  // namespace gpuseat
