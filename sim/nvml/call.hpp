// What every NVML entry point does before its own work.
#pragma once

#include <type_traits>

#include "nvml/types.hpp"
#include "state/export.hpp"
#include "state/shared.hpp"

namespace sim::nvml {

// Logs and delays the call, and checks that NVML is initialised.
nvmlReturn_t enter(const char* function);

// A handle is the address of the device in the shared state.
inline nvmlDevice_t handle_of(int device) {
  return reinterpret_cast<nvmlDevice_t>(&state().machine.devices[device]);
}
inline int index_of(const Device& device) {
  return static_cast<int>(&device - state().machine.devices);
}
inline const Device& device_of(nvmlDevice_t handle) {
  return *reinterpret_cast<Device*>(handle);
}
nvmlReturn_t check_handle(nvmlDevice_t handle);

inline bool is_instance(const Device& device) {
  return device.parent != k_none;
}
inline bool in_mig_mode(const Device& device) {
  return device.instance_count != 0;
}
// The id that NVML gives a MIG instance; unlike its position, it does not start at 0.
inline unsigned gpu_instance_id(const Device& instance) {
  return 1 + index_of(instance) - state().machine.devices[instance.parent].first_instance;
}

nvmlReturn_t copy_text(const char* text, char* buffer, unsigned size);

// Runs `answer(device)` if the handle and the output pointer are good. It may return nothing.
template <typename Answer>
nvmlReturn_t query(const char* function, nvmlDevice_t handle, const void* output, Answer answer) {
  nvmlReturn_t status = enter(function);
  if (status == NVML_SUCCESS) {
    status = output == nullptr ? NVML_ERROR_INVALID_ARGUMENT : check_handle(handle);
  }
  if (status != NVML_SUCCESS) {
    return status;
  }
  if constexpr (std::is_void_v<std::invoke_result_t<Answer, const Device&>>) {
    answer(device_of(handle));
    return NVML_SUCCESS;
  } else {
    return answer(device_of(handle));
  }
}

// The same, for a call that names no device.
template <typename Answer>
nvmlReturn_t query(const char* function, const void* output, Answer answer) {
  const nvmlReturn_t status = enter(function);
  if (status != NVML_SUCCESS) {
    return status;
  }
  return output == nullptr ? NVML_ERROR_INVALID_ARGUMENT : answer();
}

template <typename Output, typename Value>
nvmlReturn_t give(Output* output, Value value) {
  *output = static_cast<Output>(value);
  return NVML_SUCCESS;
}

}  // namespace sim::nvml
