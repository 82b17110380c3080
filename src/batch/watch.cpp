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
  if (std::exchange(m_denials, sighting.denials.count) != sighting.denials.count) {
    m_last_denial = sighting.time;
  }
  const auto is_long_past = [&](Moment moment) { return sighting.time >= moment + k_time_to_fail; };
  if (sighting.denials.standing && is_long_past(std::max(m_last_denial, sighting.last_active))) {
    return Finding::stuck;
  }
  // A patient allocator may be failing at this moment, and show no sign of it.
  if (!m_due || sighting.time < *m_due ||
      (sighting.allocator == Allocator::patient && !is_long_past(*m_due))) {
    return Finding::none;
  }
  if (m_denials == 0 || is_long_past(m_last_denial)) {
    return Finding::time_is_up;
  }
  return sighting.time >= *m_due + k_most_overtime ? Finding::always_denied : Finding::none;
}

}  // namespace gpuseat::batch
