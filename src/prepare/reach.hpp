#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpuseat {

struct CannotExecute {
  int error;

  std::string message(const std::string& program) const;
  int exit_status() const;  // as a shell's
};

// The file that executing `program` would run, found as execvp finds it.
std::optional<std::string> find_program(const std::string& program);

// The loader ignores LD_PRELOAD in such a program.
bool gains_privileges(const std::string& path);

// What why_preload_misses' answer is told after.
constexpr std::string_view k_uncapped_notice =
    "the memory is reserved, but the cap is not enforced: ";

// Why a preloaded library would not reach the command's CUDA calls; empty if it would.
std::string why_preload_misses(char* const* command);

}  // namespace gpuseat
