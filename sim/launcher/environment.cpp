#include "launcher/environment.hpp"

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "state/shared.hpp"

namespace sim {
namespace {

namespace fs = std::filesystem;

void prepend(const char* name, const std::string& entry) {
  const char* rest = std::getenv(name);
  setenv(name, (rest == nullptr || *rest == '\0' ? entry : entry + ':' + rest).c_str(), 1);
}

}  // namespace

void enter_simulator(const std::string& location) {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path stand_ins = prefix / "lib/gpuseat-sim";
  if (!fs::exists(stand_ins / "libnvidia-ml.so.1")) {
    throw std::runtime_error("the stand-in libraries are missing from " + stand_ins.string());
  }
  setenv(k_state_variable, location.c_str(), 1);
  prepend("LD_LIBRARY_PATH", stand_ins);
  prepend("PATH", stand_ins / "bin");
}

}  // namespace sim
