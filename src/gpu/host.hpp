#pragma once

#include <optional>

#include "util/units.hpp"

// What gpuseat needs to know about the machine, apart from the GPUs.
namespace gpuseat {

// The host's RAM, which some GPUs share.
struct HostMemory {
  Bytes total;
  Bytes available;  // with the cache that the kernel can reclaim
};
std::optional<HostMemory> read_host_memory();

// The files that the kernel caches on a NUMA node, and drops when the room is needed.
std::optional<Bytes> read_file_cache(unsigned node);

bool is_wsl();
bool uses_mps();

}  // namespace gpuseat
