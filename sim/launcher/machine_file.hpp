#pragma once

#include <string>
#include <vector>

#include "state/layout.hpp"

namespace sim {

struct Description {
  Machine machine{};
  std::vector<std::string> faults;
};

// Reads a ready machine or a TOML file. Throws std::runtime_error naming the file and line.
Description read_machine(const std::string& name_or_path);

// "laptop, mig, ..."
std::string ready_machine_names();

}  // namespace sim
