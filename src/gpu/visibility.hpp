#pragma once

#include "gpu/probe.hpp"

namespace gpuseat {

// The devices that the inherited CUDA_VISIBLE_DEVICES lets this process use.
std::vector<DeviceId> visible_devices(Probe& probe);

}  // namespace gpuseat
