#pragma once

#include <string_view>

namespace gpuseat::cli {

// To standard output. Throws if it cannot be written.
void print(std::string_view text);

// One line to standard error, safe for a terminal. A closed terminal is no reason to stop a job,
// so failure is ignored.
void say(std::string_view message);

}  // namespace gpuseat::cli
