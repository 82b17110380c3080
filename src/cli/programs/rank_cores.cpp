// gpuseat-rank-cores: run by the Python start-up hook in a rank of a tuned job. It prints the
// rank's variables as NAME=VALUE, then its CPUs as cpus=0,1, each ended by a null character.

#include <unistd.h>

#include "prepare/tuning/threads.hpp"
#include "util/error.hpp"

int main() {
  using namespace gpuseat;
  Environment environment(EnvironmentBlock::own());
  try {
    if (const auto rank = local_rank()) {
      share_cores_with_rank(*rank, environment);
    }
  } catch (const Error&) {
    return 0;  // ranks that a script starts by itself often have no count to divide by
  }
  std::string text;
  for (const auto& [name, value] : environment.variables()) {
    text += fmt::format("{}={}{}", name, value, '\0');
  }
  text += "cpus=";
  for (const unsigned cpu : environment.cpus()) {
    text += fmt::format("{}{}", text.ends_with('=') ? "" : ",", cpu);
  }
  return write_all(STDOUT_FILENO, text + '\0') ? 0 : 1;
}
