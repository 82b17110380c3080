#include "tune/launcher.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "probe/host.hpp"

namespace gpuseat {

bool is_launcher(std::string_view program) {
  constexpr std::string_view k_names[] = {"mpirun", "mpiexec",  "orterun",   "prterun",
                                          "srun",   "torchrun", "horovodrun"};
  // Debian has mpirun.openmpi and mpiexec.hydra.
  return std::ranges::count(k_names, split(split(program, '/').back(), '.')[0]) > 0;
}

bool was_started_without(pid_t process, std::string_view variable) {
  const std::string environment = first_environment(process);
  return !environment.empty() && !value_in(environment, variable);
}

}  // namespace gpuseat
