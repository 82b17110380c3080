#pragma once

#include <string>

#include "shim/meter.hpp"

// A CUDA driver with two cards, which the shim's wrappers call in place of libcuda. It keeps its
// own count of memory, reuses addresses and handles at once, and yields around every allocation.
namespace gpuseat::shim::fake {

constexpr Bytes k_mib = 1 << 20;
constexpr int k_cards = 2;
constexpr Bytes k_card_bytes = 4096 * k_mib;
constexpr Bytes k_context_bytes = 100 * k_mib;

// Frees everything, and selects card 0.
void reset();

std::string uuid(Ordinal device);

// The card whose primary context is this thread's.
void select(Ordinal device);

Bytes used(Ordinal device);
Bytes peak(Ordinal device);

// How many calls that allocate, map or free have reached the driver.
int calls();

// The next such call fails with this status.
void fail_next(Status status);

// The next allocation from a pool cannot use the pool's spare memory.
void make_pool_grow();

// Takes memory that no wrapper sees, as loading a kernel does.
void load_kernels(Ordinal device, Bytes bytes);

// Takes memory for graphs, as a launch does. It stays until it is trimmed.
void launch_graph(Ordinal device, Bytes bytes);

// From now on, streams are captured into this graph. Null ends that.
void capture_into(Graph graph);

// A handle that has not been used before.
Opaque* new_handle();

}  // namespace gpuseat::shim::fake
