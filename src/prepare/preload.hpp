#pragma once

#include "prepare/environment.hpp"

namespace gpuseat {

// Where the files that came with this program are.
std::string library_directory();

// How the job's processes can load the shim that came with this program.
struct Preload {
  std::string problem;    // why they cannot; if so, the rest is empty
  std::string directory;  // that of the shim and the Python start-up hook
  bool needs_search_path = false;
};

Preload find_preload();

// A value for LD_PRELOAD: the shim in `directory`, then those of `others` that are not a shim.
// With no directory, the loader searches for it.
std::string shim_first(const std::string& directory, std::string others);

// Puts the shim first in LD_PRELOAD, once, ahead of whatever is there.
void add_preload(Environment& environment, const Preload& preload);

}  // namespace gpuseat
