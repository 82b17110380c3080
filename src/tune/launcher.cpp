#include "tune/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "core/process_tree.hpp"
#include "core/system.hpp"
#include "core/text.hpp"
#include "probe/launchers.hpp"

namespace gpuseat {
namespace {

std::string first_environment(pid_t process) {
  return read_file(fmt::format("/proc/{}/environ", process), 4 * k_mib).value_or("");
}

std::optional<std::string_view> value_in(std::string_view environment, std::string_view name) {
  for (const std::string_view assignment : split(environment, '\0')) {
    if (assignment.starts_with(name) && assignment.substr(name.size()).starts_with('=')) {
      return assignment.substr(name.size() + 1);
    }
  }
  return std::nullopt;
}

bool is_this_rank(pid_t process) {
  const std::string environment = first_environment(process);
  const auto is_same = [&](const char* name) {
    return name == nullptr || value_in(environment, name) == environment_value(name);
  };
  return std::ranges::all_of(k_launchers, [&](const Launcher& launcher) {
    return is_same(launcher.index) && is_same(launcher.sign);
  });
}

}  // namespace

bool is_launcher(std::string_view program) {
  constexpr std::string_view k_names[] = {"mpirun", "mpiexec",  "orterun",   "prterun",
                                          "srun",   "torchrun", "horovodrun"};
  // Debian has mpirun.openmpi and mpiexec.hydra.
  return std::ranges::count(k_names, split(split(program, '/').back(), '.')[0]) > 0;
}

pid_t find_launcher() {
  pid_t process = getppid();
  while (process > 1 && is_this_rank(process)) {
    process = parent_of(process).value_or(0);
  }
  return process;
}

bool was_started_without(pid_t process, std::string_view variable) {
  const std::string environment = first_environment(process);
  return !environment.empty() && !value_in(environment, variable);
}

}  // namespace gpuseat
