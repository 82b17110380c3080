#pragma once

#include <vector>

namespace sim::driver {

// The machine's devices that CUDA shows, in CUDA's order. `mask` and `order` are the values of
// CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, or null.
std::vector<int> visible_devices(const char* mask, const char* order);

}  // namespace sim::driver
