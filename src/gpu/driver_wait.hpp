#pragma once

#include <atomic>

#include "util/units.hpp"

namespace gpuseat {

// Marks the time that this process spends in a call of the driver, for another thread to watch.
// A driver that is starting up takes seconds, and a broken one never returns.
class DriverWait {
public:
  DriverWait() {
    constexpr Duration k_longest_gap = std::chrono::milliseconds(400);
    const Moment start = now();
    if (start - s_last_end.load() > k_longest_gap) {
      s_earlier_calls = Duration{};
    }
    s_call_start = start;
  }
  ~DriverWait() {
    const Duration spent = in_these_calls();
    s_call_start = k_never;
    s_earlier_calls = spent;
    s_last_end = now();
  }
  DriverWait(const DriverWait&) = delete;
  DriverWait& operator=(const DriverWait&) = delete;

  // How long the present call has taken so far; nothing between calls.
  static Duration in_this_call() { return std::max(now() - s_call_start.load(), Duration{}); }

  // The same, with the calls that came right before it.
  static Duration in_these_calls() {
    return s_call_start.load() == k_never ? Duration{} : s_earlier_calls.load() + in_this_call();
  }

private:
  static inline constinit std::atomic<Moment> s_call_start{k_never};
  static inline constinit std::atomic<Duration> s_earlier_calls{};
  static inline constinit std::atomic<Moment> s_last_end{};
};

}  // namespace gpuseat
