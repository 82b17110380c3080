// What the stand-ins for cuBLAS, cuDNN and cuSOLVER share. They define only functions with an
// output that a framework reads. The rest are generated, and succeed without doing anything.
#pragma once

#include <cstddef>

#include "state/export.hpp"

namespace sim::runtime {
SIM_EXPORT int cudaMalloc(void** address, size_t bytes);
SIM_EXPORT int cudaFree(void* address);
SIM_EXPORT int cudaGetDevice(int* device);
SIM_EXPORT int cudaDeviceGetAttribute(int* value, int attribute, int device);
}  // namespace sim::runtime

namespace sim::libraries {

// Device memory that no framework's limit covers, as CUDA 13's libraries take it.
struct HandleSizes {
  size_t first_cublas_mib;
  size_t further_cublas_mib;
  size_t cusolver_mib;
};

inline HandleSizes handle_sizes() {
  constexpr int k_attribute_major = 75;
  int device = 0;
  int major = 0;
  runtime::cudaGetDevice(&device);
  runtime::cudaDeviceGetAttribute(&major, k_attribute_major, device);
  if (major == 9 || major == 10) {
    return {68, 64, 96};
  }
  return {12, 8, major >= 12 ? 40U : 12U};
}

inline int create_handle(void** handle, size_t mebibytes, int status_without_memory) {
  return runtime::cudaMalloc(handle, mebibytes << 20) == 0 ? 0 : status_without_memory;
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
