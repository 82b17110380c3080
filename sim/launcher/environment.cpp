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

// Where scripts/install-framework puts them.
fs::path generated_stubs() {
  const char* cache = std::getenv("GPUSEAT_DEV_CACHE");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && *cache != '\0') {
    return fs::absolute(cache) / "stubs";
  }
  return fs::path(home == nullptr ? "/" : home) / ".cache/gpuseat-dev/stubs";
}

// A framework's RPATH beats LD_LIBRARY_PATH, but not a loaded library of the same name.
void preload_runtime(const fs::path& directory) {
  prepend("LD_LIBRARY_PATH", directory);
  prepend("LD_LIBRARY_PATH", generated_stubs());
  prepend("LD_PRELOAD",
          "libcudart.so.12:libcublas.so.12:libcublasLt.so.12:libcudnn.so.9:"
          "libcusolver.so.11:libgpusim-nodes.so");
}

}  // namespace

void enter_simulator(const std::string& location, bool with_runtime) {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path stand_ins = prefix / "lib/gpuseat-sim";
  if (!fs::exists(stand_ins / "libnvidia-ml.so.1")) {
    throw std::runtime_error("the stand-in libraries are missing from " + stand_ins.string());
  }
  setenv(k_state_variable, location.c_str(), 1);
  prepend("LD_LIBRARY_PATH", stand_ins);
  prepend("PATH", stand_ins / "bin");
  if (with_runtime) {
    preload_runtime(stand_ins / "runtime");
  }
}

}  // namespace sim
