// Readings that the simulator does not model. Monitors expect the functions to exist, and take
// NOT_SUPPORTED as they do from a card without the sensor.
#include "nvml/call.hpp"

namespace sim::nvml {

#define SIM_NO_SENSOR(name, ...)                                                            \
  SIM_EXPORT nvmlReturn_t name(nvmlDevice_t handle, __VA_ARGS__) {                          \
    return query(__func__, handle, handle, [](auto&) { return NVML_ERROR_NOT_SUPPORTED; }); \
  }

SIM_NO_SENSOR(nvmlDeviceGetClockInfo, int, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetDecoderUtilization, unsigned*, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetEncoderUtilization, unsigned*, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetFanSpeed, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetFieldValues, int, void*)
SIM_NO_SENSOR(nvmlDeviceGetGpuFabricInfoV, void*)
SIM_NO_SENSOR(nvmlDeviceGetMaxClockInfo, int, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetNvLinkCapability, unsigned, int, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetPcieThroughput, int, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetPerformanceState, int*)
SIM_NO_SENSOR(nvmlDeviceGetPowerManagementLimit, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetPowerUsage, unsigned*)
SIM_NO_SENSOR(nvmlDeviceGetProcessUtilization, void*, unsigned*, unsigned long long)
SIM_NO_SENSOR(nvmlDeviceGetSerial, char*, unsigned)
SIM_NO_SENSOR(nvmlDeviceGetTotalEccErrors, int, int, unsigned long long*)

}  // namespace sim::nvml
