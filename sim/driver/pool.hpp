#pragma once

#include "driver/heap.hpp"

namespace sim::driver {

// The pool keeps the memory.
void free_to_pool(const Allocation& allocation);
// What a synchronisation does: each pool gives back what it holds above its release threshold.
void release_pool_surplus(CUdevice device);

}  // namespace sim::driver
