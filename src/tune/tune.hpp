#pragma once

#include "tune/search.hpp"

namespace gpuseat::tune {

// What the user asked of tune, besides run's settings.
struct Options {
  Duration budget{};  // counted from when the seat is had
  std::string step_marker;
};

// Claims a seat, and finds the options with which `command` is fastest in it. It says how it goes
// on standard error. After Ctrl-C it gives the best so far, if anything has been measured.
// Otherwise a signal throws Interrupted.
Answer tune_command(const Settings& settings, char** command, const Options& options);

}  // namespace gpuseat::tune
