#pragma once

#include <optional>
#include <string>

namespace gpuseat {

// The file that executing `program` would run, found as execvp finds it.
std::optional<std::string> find_program(const std::string& program);

// Why a preloaded library would not reach the command's CUDA calls; empty if it would.
std::string why_preload_misses(char* const* command);

}  // namespace gpuseat
