#pragma once

#include <sys/types.h>

#include <span>

namespace gpuseat::batch {

// What stands between a program and the driver. The later it is listed, the less a peak tells.
enum class Allocator {
  direct,
  pool,                   // keeps what is freed, or takes more than is needed
  retries_after_refusal,  // a pool that retries for ten seconds before it fails, and may never ask
                          // the driver
};

// By the libraries that the processes have loaded.
Allocator allocator_of(std::span<const pid_t> processes);

}  // namespace gpuseat::batch
