#pragma once

#include <map>
#include <optional>

#include "diagnose/version.hpp"
#include "util/units.hpp"

namespace gpuseat::diagnose {

// An installed Python package.
struct Distribution {
  std::string version;
  std::string directory;  // its .dist-info
};

// An interpreter and the packages that it can import.
struct PythonEnvironment {
  std::string executable;
  Version version;
  std::vector<std::string> paths;  // where it imports from, in order
  std::map<std::string, Distribution, std::less<>> distributions;  // by names like jax_cuda12_pjrt

  // The first file of that relative name on the paths; empty if there is none.
  std::string find(std::string_view relative) const;
  const Distribution* distribution(std::string_view name) const;

  // The files of NVIDIA's wheels, which keep them in nvidia/*/`part`.
  std::vector<std::string> wheel_files(std::string_view part) const;
};

// `python` is an interpreter or an environment's directory; if empty, the python on PATH, and
// then nothing is returned where there is none. Throws if it is not a working Python.
std::optional<PythonEnvironment> read_python_environment(const std::string& python, Duration limit);

}  // namespace gpuseat::diagnose
