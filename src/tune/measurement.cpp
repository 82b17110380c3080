#include "tune/measurement.hpp"

#include <algorithm>
#include <numeric>

namespace gpuseat::tune {

std::optional<Measurement> measure(StepReport report, unsigned warm_up) {
  const size_t steps = report.times.size();
  if (steps < k_fewest_steps) {
    return std::nullopt;
  }
  // A script may end before the plan's warm-up has.
  const size_t skipped = warm_up > 0 && warm_up + 3 <= steps ? warm_up : steps / 2;
  Measurement measurement{.warm_up_seconds = report.times[skipped - 1]};
  measurement.timed_seconds = std::max(report.times.back() - measurement.warm_up_seconds, 1e-6);
  measurement.steps_per_second = static_cast<double>(steps - skipped) / measurement.timed_seconds;
  if (report.waits.size() == steps) {
    const double waited = std::accumulate(report.waits.begin() + static_cast<ptrdiff_t>(skipped),
                                          report.waits.end(), 0.0);
    measurement.input_wait = std::clamp(waited / measurement.timed_seconds, 0.0, 1.0);
  }
  if (report.host_peak != 0 && !report.traits.contains("gpu")) {
    measurement.peak_memory = report.host_peak;
  }
  measurement.report = std::move(report);
  return measurement;
}

}  // namespace gpuseat::tune
