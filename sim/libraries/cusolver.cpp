#include "libraries/handle.hpp"

namespace sim::libraries {

constexpr int k_cusolver_version = 11'07'05;
constexpr int k_cusolver_internal_error = 7;

SIM_EXPORT int cusolverDnCreate(void** handle) {
  return create_handle(handle, handle_sizes().cusolver_mib, k_cusolver_internal_error);
}

SIM_EXPORT int cusolverDnDestroy(void* handle) {
  return runtime::cudaFree(handle);
}

SIM_EXPORT int cusolverGetVersion(int* version) {
  return give(version, 11'705);
}

SIM_EXPORT int cusolverGetProperty(int part, int* value) {
  return give_version_part(value, part, k_cusolver_version);
}

// The workspace of an LU factorisation, which is how a float32 system is solved.
SIM_EXPORT int cusolverDnSgetrf_bufferSize(void* /*handle*/, int rows, int /*columns*/,
                                           float* /*matrix*/, int /*stride*/, int* elements) {
  return give(elements, rows);
}

}  // namespace sim::libraries
