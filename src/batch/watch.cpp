#include "batch/watch.hpp"

namespace gpuseat::batch {
namespace {

// TensorFlow and JAX retry for ten seconds before they fail.
constexpr Duration k_time_to_fail = std::chrono::seconds(15);
constexpr Duration k_most_overtime = 4 * k_time_to_fail;

}  // namespace

Watch::Finding Watch::look(const Sighting& sighting) {
  if (!m_due && sighting.on_gpu) {
    m_due = sighting.time + m_trial_time;
  }
  if (std::exchange(m_failures, sighting.failures.count) != sighting.failures.count) {
    m_last_failure = sighting.time;
  }
  const auto is_long_past = [&](Moment moment) { return sighting.time >= moment + k_time_to_fail; };
  if (sighting.failures.standing && is_long_past(std::max(m_last_failure, sighting.last_active))) {
    return Finding::stuck;
  }
  // An allocator that retries may be failing at this moment, and show no sign of it.
  if (!m_due || sighting.time < *m_due ||
      (sighting.allocator == Allocator::retries_after_refusal && !is_long_past(*m_due))) {
    return Finding::none;
  }
  if (m_failures == 0 || is_long_past(m_last_failure)) {
    return Finding::time_is_up;
  }
  return sighting.time >= *m_due + k_most_overtime ? Finding::always_failing : Finding::none;
}

}  // namespace gpuseat::batch
