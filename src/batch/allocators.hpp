#pragma once

#include <sys/types.h>

#include <span>

namespace gpuseat::batch {

// What stands between a program and the driver, the least telling last.
enum class Allocator {
  direct,
  pool,     // keeps what is freed, or takes more than is needed
  patient,  // a pool that retries for ten seconds before it fails, and may never ask the driver
};

// By the libraries that the processes have loaded.
Allocator allocator_of(std::span<const pid_t> processes);

}  // namespace gpuseat::batch
