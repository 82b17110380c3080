#pragma once

#include <optional>

#include "diagnose/clues.hpp"
#include "diagnose/report.hpp"
#include "util/units.hpp"

namespace gpuseat::diagnose {

// The flags of 'gpuseat doctor'.
struct DoctorOptions {
  std::string python;  // empty for the one on PATH
  bool deep = false;
  std::optional<Duration> time_limit;  // for each step that could hang
};

// Checks the machine and a Python environment.
Report examine(const DoctorOptions& options);

// Only the driver and the cards.
Report examine_machine(Duration time_limit);

// This machine's cards and Python, for a log that names neither.
Clues local_clues();

}  // namespace gpuseat::diagnose
