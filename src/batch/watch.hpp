#pragma once

#include "batch/allocators.hpp"
#include "ledger/seat_processes.hpp"

namespace gpuseat::batch {

// A look at a trial. Its times are since boot.
struct Sighting {
  Moment time{};
  bool on_gpu = false;
  Moment last_active{};  // when it last allocated or synchronised
  FailedAllocations failures;
  Allocator allocator = Allocator::direct;
};

// Decides when a trial that has not exited has shown enough. It does no I/O.
class Watch {
public:
  enum class Finding {
    none,
    time_is_up,
    stuck,           // an allocation failed, and it has done nothing since
    always_failing,  // its time is long up, but it never goes a while without a failed allocation
  };

  explicit Watch(Duration trial_time) : m_trial_time(trial_time) {}

  Finding look(const Sighting& sighting);

private:
  Duration m_trial_time;
  std::optional<Moment> m_due;
  uint64_t m_failures = 0;
  Moment m_last_failure{};
};

}  // namespace gpuseat::batch
