#pragma once

#include "prepare/environment.hpp"
#include "util/installation.hpp"

namespace gpuseat {

// The real directory of the shim and the start-up hook, to mount in a container. It throws if they
// are missing, or could be another user's.
std::string library_directory();

// How the job's processes can load the shim that came with this program.
struct Preload {
  Problem problem;        // why they cannot; if so, the rest is empty
  std::string directory;  // that of the shim and the Python start-up hook
  bool needs_search_path = false;
};

Preload find_preload();

// For a command that starts jobs for hours: find_preload() gives a copy from now on, which stays
// whole while gpuseat is being reinstalled.
void keep_support_files();

// A value for LD_PRELOAD: the shim in `directory`, then those of `others` that are not a shim.
// With no directory, the loader searches for it.
std::string shim_first(const std::string& directory, std::string others);

// Puts the shim first in LD_PRELOAD, once, ahead of whatever is there. If gpuseat is being
// reinstalled, as it may be after a wait, this waits for the new files. It throws if none come.
void add_preload(Environment& environment, const Preload& preload);

}  // namespace gpuseat
