#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/units.hpp"

// The way to gpuseat-diagnose, the program that holds explain and doctor.
namespace gpuseat::cli {

// The argument that makes it print doctor's first cause as one line, within this time.
constexpr std::string_view k_cause_request = "cause";
constexpr Duration k_cause_time_limit = std::chrono::seconds(3);

// A NoGpuError's message, with doctor's cause and fix in place of its remedy if doctor has one.
std::string with_doctors_cause(std::string_view message);

// One of explain's findings. The texts are not yet safe for a terminal.
struct LogFinding {
  std::string cause;
  std::string title;
  std::string evidence;
  std::vector<std::string> fixes;
};

// Root cause first. Empty also if the log cannot be read. SIGCHLD must not be ignored.
std::vector<LogFinding> explain_log(const std::string& path);

}  // namespace gpuseat::cli
