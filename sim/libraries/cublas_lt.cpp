#include <cstring>

#include "libraries/handle.hpp"

namespace sim::libraries {

constexpr size_t k_heuristic_result_bytes = 96;

SIM_EXPORT size_t cublasLtGetVersion() {
  return k_cublas_version;
}

SIM_EXPORT int cublasLtCreate(void** handle) {
  return create_descriptor(handle);
}

SIM_EXPORT int cublasLtMatmulDescCreate(void** descriptor, int, int) {
  return create_descriptor(descriptor);
}

SIM_EXPORT int cublasLtMatmulPreferenceCreate(void** descriptor) {
  return create_descriptor(descriptor);
}

SIM_EXPORT int cublasLtMatrixLayoutCreate(void** descriptor, int, size_t, size_t, long) {
  return create_descriptor(descriptor);
}

// One algorithm, which needs no workspace.
SIM_EXPORT int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*,
                                              int /*wanted*/, void* results, int* count) {
  std::memset(results, 0, k_heuristic_result_bytes);
  return give(count, 1);
}

}  // namespace sim::libraries
