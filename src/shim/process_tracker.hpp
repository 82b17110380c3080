#pragma once

#include "shim/memory_tracker.hpp"

namespace gpuseat::shim {

// This process's tracker, made at its first use of CUDA. Null outside a seat, and inside a call
// that is already being counted.
MemoryTracker* process_tracker();

// The same, but null too if the driver's call that returned `status` failed.
inline MemoryTracker* tracker_after(Status status) {
  return status == k_success ? process_tracker() : nullptr;
}

}  // namespace gpuseat::shim
