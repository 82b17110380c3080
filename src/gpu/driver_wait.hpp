#pragma once

#include <atomic>

#include "util/units.hpp"

namespace gpuseat {

// Marks the time that this process spends in a call of the driver, for another thread to watch.
// A driver that is starting up takes seconds, and a broken one never returns.
class DriverWait {
public:
  DriverWait() {
    constexpr Duration k_longest_gap = std::chrono::milliseconds(100);
    const Moment start = now();
    if (start - s_last_end.load() > k_longest_gap) {
      s_series_start = start;
    }
    s_call_start = start;
  }
  ~DriverWait() {
    s_call_start = k_never;
    s_last_end = now();
  }
  DriverWait(const DriverWait&) = delete;
  DriverWait& operator=(const DriverWait&) = delete;

  // How long the present call has taken so far; nothing between calls.
  static Duration in_this_call() { return std::max(now() - s_call_start.load(), Duration{}); }

  // The same, with the calls that came right before it.
  static Duration in_these_calls() {
    return s_call_start.load() == k_never ? Duration{} : now() - s_series_start.load();
  }

private:
  static inline constinit std::atomic<Moment> s_call_start{k_never};
  static inline constinit std::atomic<Moment> s_series_start{};
  static inline constinit std::atomic<Moment> s_last_end{};
};

}  // namespace gpuseat
