#pragma once

#include "claim/survey.hpp"

namespace gpuseat {

// "2 GPUs", "8 GiB on 1 GPU".
std::string describe_demand(const Demand& demand);

// Where the request stands in line: "2nd of 5 in line".
std::string describe_position(const Survey& survey);

// Who has the devices that the request could use.
std::string describe_obstacles(const Survey& survey);

// Writes to the debug log why each device was taken or passed over.
void log_choice(const Survey& survey);

}  // namespace gpuseat
