#pragma once

#include <array>
#include <map>

#include "sweep/records.hpp"

namespace gpuseat::sweep {

// The file's jobs, with running totals: nothing that is done once per job may visit them all.
class JobTable {
public:
  explicit JobTable(Jobs jobs);
  JobTable(const JobTable&) = delete;
  JobTable& operator=(const JobTable&) = delete;

  Jobs& jobs() { return m_jobs; }
  const Jobs& jobs() const { return m_jobs; }
  size_t count(State state) const { return m_counts[static_cast<size_t>(state)]; }

  // Events of lines that the file no longer has are dropped.
  void apply(Event&& event);

  void set_state(Job& job, State state);

  // To the state that the journal shows, for a job that is not running.
  void settle(Job& job);

  // If the rest take as long as those that succeeded, and as many run at once as do now.
  std::optional<Duration> time_left() const;

private:
  Jobs m_jobs;
  std::vector<Job*> m_by_id;
  std::array<size_t, 5> m_counts{};
  std::map<const Job*, Moment> m_running_since;
  double m_timed_seconds = 0;
  size_t m_timed = 0;
};

}  // namespace gpuseat::sweep
