#pragma once

#include "driver/heap.hpp"

namespace sim::driver {

struct MappedRange {
  CUdeviceptr start;
  uint64_t bytes;
  CUdevice device;
};

// The cuMemMap mapping that contains an address.
std::optional<MappedRange> find_mapping(CUdeviceptr address);

}  // namespace sim::driver
