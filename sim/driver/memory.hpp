#pragma once

#include "driver/heap.hpp"

namespace sim::driver {

// Frees plain, managed, pool or graph memory: cuMemFree and cuMemFreeAsync each take all four.
void free_device_memory(const Allocation& allocation);

}  // namespace sim::driver
