#pragma once

#include <fmt/core.h>

#include "abi/variables.hpp"
#include "util/units.hpp"

// The log that GPUSEAT_LOG=debug writes to standard error.
namespace gpuseat {

void write_debug_line(std::string_view text);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  if (wants_debug_log()) {
    write_debug_line(fmt::format(format, std::forward<Args>(args)...));
  }
}

// Logs the time from its making to its end.
class PhaseTimer {
public:
  explicit PhaseTimer(const char* phase) : m_phase(phase) {}
  PhaseTimer(const PhaseTimer&) = delete;
  PhaseTimer& operator=(const PhaseTimer&) = delete;
  ~PhaseTimer();

private:
  const char* m_phase;
  Moment m_start = now();
};

}  // namespace gpuseat
