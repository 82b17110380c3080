#pragma once

#include <optional>
#include <string>

// What a command shows of the ranks that it will start. These are guesses: they may cost a notice
// or a default, and never change or refuse the command.
namespace gpuseat {

// The guesses about one command.
struct LaunchHints {
  bool uses_torch_launcher = false;
  bool names_several_hosts = false;
  std::optional<unsigned> local_ranks;
};

// Reads the arguments, and those of them that are .sh files.
LaunchHints launch_hints(char* const* command);

// Whether a command with this name or path starts ranks.
bool is_launcher(std::string_view program);

}  // namespace gpuseat
