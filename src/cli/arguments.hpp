#pragma once

#include "cli/command.hpp"

namespace gpuseat::cli {

// Parses a command's flags. As with main(), argv[0] is skipped and argv[argc] is null.
Invocation parse_arguments(const Command& command, int argc, char** argv);

}  // namespace gpuseat::cli
