#include "runtime/link.hpp"

#include <dlfcn.h>

#include <utility>

namespace sim::runtime {
namespace {

using GetProcAddress = int (*)(const char*, void**, int, uint64_t, int*);

thread_local int g_last_error;

GetProcAddress load_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = driver == nullptr ? nullptr : dlsym(driver, "cuGetProcAddress_v2");
  if (function != nullptr) {
    // The real runtime, too, asks this function for itself.
    reinterpret_cast<GetProcAddress>(function)("cuGetProcAddress", &function, 12000, 0, nullptr);
  }
  return reinterpret_cast<GetProcAddress>(function);
}

}  // namespace

void* find_in_driver(const char* name, int version, uint64_t flags, int* status) {
  static const GetProcAddress k_get_proc_address = load_driver();
  void* function = nullptr;
  if (k_get_proc_address != nullptr) {
    k_get_proc_address(name, &function, version, flags, status);
  }
  return function;
}

int note(int error) {
  if (error != 0) {
    g_last_error = error;
  }
  return error;
}

int start_driver() {
  static const int k_error = invoke<"cuInit">(0U);
  return k_error;
}

SIM_EXPORT int cudaGetLastError() {
  return std::exchange(g_last_error, 0);
}

SIM_EXPORT int cudaPeekAtLastError() {
  return g_last_error;
}

SIM_EXPORT const char* cudaGetErrorString(int error) {
  const char* text = nullptr;
  return invoke<"cuGetErrorString">(error, &text) == 0 ? text : "unrecognized error code";
}

SIM_EXPORT const char* cudaGetErrorName(int error) {
  switch (error) {
    case CUDA_SUCCESS:
      return "cudaSuccess";
    case CUDA_ERROR_INVALID_VALUE:
      return "cudaErrorInvalidValue";
    case CUDA_ERROR_OUT_OF_MEMORY:
      return "cudaErrorMemoryAllocation";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "cudaErrorInitializationError";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return "cudaErrorDevicesUnavailable";
    case CUDA_ERROR_NO_DEVICE:
      return "cudaErrorNoDevice";
    case CUDA_ERROR_INVALID_DEVICE:
      return "cudaErrorInvalidDevice";
    case CUDA_ERROR_NOT_SUPPORTED:
      return "cudaErrorNotSupported";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "cudaErrorSystemDriverMismatch";
    default:
      return "cudaErrorUnknown";
  }
}

SIM_EXPORT int cudaRuntimeGetVersion(int* version) {
  *version = k_version;
  return 0;
}

SIM_EXPORT int cudaDriverGetVersion(int* version) {
  return note(invoke<"cuDriverGetVersion">(version));
}

SIM_EXPORT int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                                unsigned long long flags, int* status) {
  *function = find_in_driver(name, static_cast<int>(version), flags, status);
  return note(start_driver());
}

SIM_EXPORT int cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                       int* status) {
  return cudaGetDriverEntryPointByVersion(name, function, k_version, flags, status);
}

}  // namespace sim::runtime
