// The devices that this process sees, by CUDA's numbers.
#pragma once

#include "driver/entry.hpp"

namespace sim::driver {

// Stands for a device where memory costs the card nothing.
constexpr CUdevice k_host = -1;

// The device's position in the machine.
int machine_index(CUdevice device);
const Device& describe(CUdevice device);
CUdevice device_at(const CUmemLocation& location);
bool can_access_peer(CUdevice device, CUdevice peer);

// For a call that waits until the card's work is done. On a stuck card it never returns, but it
// lets other threads into the driver meanwhile.
void wait_for_card(const char* function, CUdevice device);

Account& account_of(CUdevice device);
// Takes memory from the card, or fails as out of memory.
void take_memory(CUdevice device, uint64_t bytes);
void return_memory(CUdevice device, uint64_t bytes);

}  // namespace sim::driver
