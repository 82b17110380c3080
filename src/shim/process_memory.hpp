#pragma once

#include <optional>

#include "abi/nvml_api.hpp"
#include "shim/meter.hpp"

namespace gpuseat::shim {

// The driver's own count of this process's memory, which only NVML gives.
class ProcessMemory {
public:
  // Zero if no process on the device has this one's pid; nothing if NVML does not answer. In a
  // container the list has the host's pids, so the figure may be another process's.
  std::optional<Bytes> read(Ordinal device, const char* uuid);

private:
  nvml::Handle handle_of(Ordinal device, const char* uuid);

  nvml::Handle m_handles[k_most_devices]{};
};

}  // namespace gpuseat::shim
