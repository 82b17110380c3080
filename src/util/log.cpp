#include "util/log.hpp"

#include <unistd.h>

#include "util/output.hpp"

namespace gpuseat {

void write_debug_line(std::string_view text) {
  say(fmt::format("debug [{}]: {}", getpid(), text));
}

PhaseTimer::~PhaseTimer() {
  const std::chrono::duration<double, std::milli> time = now() - m_start;
  debug("{} took {:.3f} ms", m_phase, time.count());
}

}  // namespace gpuseat
