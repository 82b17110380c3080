#pragma once

#include "cli/command.hpp"

namespace gpuseat::cli {

std::string general_help();
std::string command_help(const Command& command);

}  // namespace gpuseat::cli
