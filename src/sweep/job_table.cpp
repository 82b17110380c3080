#include "sweep/job_table.hpp"

#include <algorithm>
#include <ctime>

namespace gpuseat::sweep {
namespace {

using Seconds = std::chrono::duration<double>;

}  // namespace

JobTable::JobTable(Jobs jobs) : m_jobs(std::move(jobs)) {
  m_counts[static_cast<size_t>(State::pending)] = m_jobs.size();
  m_by_id.resize(m_jobs.size());
  std::ranges::transform(m_jobs, m_by_id.begin(), [](Job& job) { return &job; });
  std::ranges::sort(m_by_id, {}, &Job::id);
}

void JobTable::apply(Event&& event) {
  const auto found = std::ranges::lower_bound(m_by_id, event.job, {}, &Job::id);
  if (found == m_by_id.end() || (*found)->id != event.job) {
    return;
  }
  Job& job = **found;
  if (Start* start = std::get_if<Start>(&event.what)) {
    ++job.attempts;
    job.start = std::move(*start);
    job.result.reset();
    return;
  }
  const JobResult& result = job.result.emplace(std::get<JobResult>(std::move(event.what)));
  if (result.out_of_memory && job.start.memory.card != 0) {
    job.outgrown = job.start.memory;
  }
  if (result.status == 0 && result.duration) {
    m_timed_seconds += Seconds(*result.duration).count();
    ++m_timed;
  }
}

void JobTable::set_state(Job& job, State state) {
  --m_counts[static_cast<size_t>(job.state)];
  ++m_counts[static_cast<size_t>(state)];
  job.state = state;
  if (state == State::running) {
    // An earlier sweep may have started it. The journal's times are in whole seconds.
    const int64_t age = job.start.time != 0 ? std::time(nullptr) - job.start.time - 1 : 0;
    m_running_since[&job] = now() - std::chrono::seconds(std::max<int64_t>(age, 0));
  } else {
    m_running_since.erase(&job);
  }
}

void JobTable::settle(Job& job) {
  if (job.result) {
    set_state(job, job.result->status == 0 ? State::done : State::failed);
  } else {
    set_state(job, job.attempts > 0 ? State::interrupted : State::pending);
  }
}

std::optional<Duration> JobTable::time_left() const {
  if (m_timed == 0) {
    return std::nullopt;
  }
  const double each = m_timed_seconds / static_cast<double>(m_timed);
  double work = each * static_cast<double>(count(State::pending));
  double longest = count(State::pending) > 0 ? each : 0;
  const Moment moment = now();
  for (const auto& [job, since] : m_running_since) {
    const double rest = std::max(each - Seconds(moment - since).count(), 0.0);
    work += rest;
    longest = std::max(longest, rest);
  }
  const auto lanes = static_cast<double>(std::max<size_t>(m_running_since.size(), 1));
  return std::chrono::duration_cast<Duration>(
      std::min<Seconds>(Seconds(std::max(work / lanes, longest)), k_never));
}

}  // namespace gpuseat::sweep
