#include <atomic>

#include "libraries/handle.hpp"

namespace sim::libraries {

constexpr int k_cublas_alloc_failed = 3;

SIM_EXPORT int cublasCreate_v2(void** handle) {
  static std::atomic<bool> s_has_had_one;
  const HandleSizes sizes = handle_sizes();
  return create_handle(
      handle, s_has_had_one.exchange(true) ? sizes.further_cublas_mib : sizes.first_cublas_mib,
      k_cublas_alloc_failed);
}

SIM_EXPORT int cublasDestroy_v2(void* handle) {
  return runtime::cudaFree(handle);
}

SIM_EXPORT int cublasGetVersion_v2(void* /*handle*/, int* version) {
  return give(version, k_cublas_version);
}

SIM_EXPORT int cublasGetProperty(int part, int* value) {
  return give_version_part(value, part, k_cublas_version);
}

SIM_EXPORT int cublasGetMathMode(void* /*handle*/, int* mode) {
  return give(mode, 0);
}

SIM_EXPORT int cublasGetPointerMode_v2(void* /*handle*/, int* mode) {
  return give(mode, 0);
}

SIM_EXPORT const char* cublasGetStatusString(int status) {
  return status == k_cublas_alloc_failed ? "the resource allocation failed" : "unknown status";
}

}  // namespace sim::libraries
