#include "tune/step_marker.hpp"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "tune/measurement.hpp"
#include "util/error.hpp"

namespace gpuseat::tune {

StepMarker::StepMarker(std::string text, const TrialPlan& plan, const File& log)
    : m_text(std::move(text)),
      m_plan(plan),
      m_log(log),
      m_output(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
  if (m_output && unlockpt(m_output.get()) == 0) {
    m_terminal = File(open(ptsname(m_output.get()), O_WRONLY | O_NOCTTY | O_CLOEXEC));
  }
  termios mode{};
  if (tcgetattr(m_terminal.get(), &mode) != 0) {
    throw Error("--step-marker needs a pseudo-terminal: {}", std::strerror(errno))
        .with_remedy("check that /dev/pts is mounted");
  }
  cfmakeraw(&mode);
  tcsetattr(m_terminal.get(), TCSANOW, &mode);
}

void StepMarker::take_line(Moment time) {
  const bool is_step = std::exchange(m_line, "").find(m_text) != std::string::npos;
  if (!is_step || m_report.is_stopped) {
    return;
  }
  using Seconds = std::chrono::duration<double>;
  const double seconds = Seconds(time - m_start).count();
  // A pipe that is flushed takes a moment to empty.
  if (m_report.times.empty() || seconds > m_report.times.back() + 0.0002) {
    ++m_lumps;
  }
  m_report.times.push_back(seconds);
  const unsigned steps = ++m_report.steps;
  if (steps >= std::max(k_fewest_steps, m_plan.warm_up + 3)) {
    const Seconds timed(m_report.times.back() - m_report.times[m_plan.warm_up - 1]);
    m_report.is_stopped =
        (steps >= m_plan.steps && timed >= m_plan.least_time) || timed >= m_plan.most_time;
  }
}

void StepMarker::read_for(Duration time) {
  char block[1 << 14];
  const Moment deadline = now() + time;
  for (pollfd waited{m_output.get(), POLLIN, 0}; !m_report.is_stopped && now() < deadline;) {
    if (poll(&waited, 1,
             static_cast<int>(
                 std::max<int64_t>((deadline - now()) / std::chrono::milliseconds(1), 1))) <= 0) {
      return;
    }
    const std::string_view text(block,
                                std::max<ssize_t>(read(m_output.get(), block, sizeof block), 0));
    const Moment arrived = now();
    write_all(m_log.get(), text);
    for (const char next : text) {
      // A progress bar ends its line with a carriage return.
      if (next == '\n' || next == '\r' || m_line.size() >= sizeof block) {
        take_line(arrived);
      } else {
        m_line += next;
      }
    }
  }
}

}  // namespace gpuseat::tune
