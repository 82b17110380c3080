#include "libraries/handle.hpp"

namespace sim::libraries {

constexpr int k_cudnn_version = 9'20'00;
constexpr int k_cudnn_alloc_failed = 4004;

SIM_EXPORT size_t cudnnGetVersion() {
  return k_cudnn_version;
}

SIM_EXPORT size_t cudnnGetCudartVersion() {
  return 12090;
}

SIM_EXPORT int cudnnGetProperty(int part, int* value) {
  return give_version_part(value, part, k_cudnn_version);
}

SIM_EXPORT const char* cudnnGetErrorString(int status) {
  return status == k_cudnn_alloc_failed ? "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"
                                        : "CUDNN_STATUS_NOT_SUPPORTED";
}

SIM_EXPORT int cudnnCreate(void** handle) {
  return create_handle(handle, size_t{2} << 20, k_cudnn_alloc_failed);
}

SIM_EXPORT int cudnnDestroy(void* handle) {
  return cudaFree(handle);
}

}  // namespace sim::libraries
