#pragma once

#include <optional>
#include <vector>

#include "diagnose/version.hpp"
#include "util/units.hpp"

namespace gpuseat::diagnose {

// What NVML says of one card.
struct CardState {
  std::string index, name;
  Version cc;
  std::string fault;  // why it does not answer
  bool forbidden = false;
  bool visible = false;  // under CUDA_VISIBLE_DEVICES
  bool prohibited = false;
  bool persistent = true;
  std::string owner;  // the pid that holds it in exclusive mode
};

// Where libnvidia-ml or libcuda was found, and whether it started.
struct DriverLibrary {
  std::string path;           // empty if the loader finds none
  std::optional<int> status;  // of its start-up call
};

// What the driver says when it is really started.
struct DriverState {
  std::string unfinished;  // the step at which it hung or crashed
  bool crashed = false;
  int control_error = 0;  // errno from opening /dev/nvidiactl
  DriverLibrary nvml, cuda;
  Version version, cuda_version;
  std::vector<CardState> cards;
};

enum class StartCuda { no, yes };

// Asks in a child, since a broken driver can block a process for ever.
DriverState query_driver(Duration limit, StartCuda start_cuda);

}  // namespace gpuseat::diagnose
