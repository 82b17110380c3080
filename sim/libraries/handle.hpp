// What the stand-ins for cuBLAS and cuDNN share. They define only functions with an output that a
// framework reads. The rest are generated, and succeed without doing anything.
#pragma once

#include <cstddef>

#include "state/export.hpp"

namespace sim::runtime {
SIM_EXPORT int cudaMalloc(void** address, size_t bytes);
SIM_EXPORT int cudaFree(void* address);
}  // namespace sim::runtime

namespace sim::libraries {

// As in the real libraries, a handle takes device memory that no framework's limit covers.
inline int create_handle(void** handle, size_t bytes, int status_without_memory) {
  return runtime::cudaMalloc(handle, bytes) == 0 ? 0 : status_without_memory;
}

// Descriptors are never read, but must not be null.
inline int create_descriptor(void** descriptor) {
  static char nothing;
  *descriptor = &nothing;
  return 0;
}

template <typename Value>
int give(Value* output, Value value) {
  *output = value;
  return 0;
}

// `part` is a libraryPropertyType: 0 for the major version, 1 for the minor, 2 for the patch.
inline int give_version_part(int* output, int part, int version) {
  const int parts[] = {version / 10000, version / 100 % 100, version % 100};
  return give(output, part >= 0 && part < 3 ? parts[part] : 0);
}

constexpr int k_cublas_version = 12'09'01;

}  // namespace sim::libraries
