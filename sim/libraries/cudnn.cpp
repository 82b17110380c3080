#include "libraries/handle.hpp"

namespace sim::libraries {

constexpr int k_cudnn_version = 9'20'00;
constexpr int k_cudnn_alloc_failed = 4004;
constexpr int k_type_int64 = 3;
constexpr int k_attribute_heuristic_results = 202;
constexpr int k_attribute_engine = 300;
constexpr int k_attribute_engine_config = 401;
constexpr int k_attribute_engine_count = 802;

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
  return create_handle(handle, 4, k_cudnn_alloc_failed);
}

SIM_EXPORT int cudnnDestroy(void* handle) {
  return runtime::cudaFree(handle);
}

SIM_EXPORT int cudnnBackendCreateDescriptor(int /*type*/, void** descriptor) {
  return create_descriptor(descriptor);
}

// Every operation has one engine, with no knobs, no notes and no workspace.
SIM_EXPORT int cudnnBackendGetAttribute(void* /*descriptor*/, int attribute, int type, long room,
                                        long* count, void* values) {
  if (type == k_type_int64 && room > 0) {
    *static_cast<long*>(values) = attribute == k_attribute_engine_count ? 1 : 0;
  }
  if (count != nullptr) {
    *count = type == k_type_int64 || attribute == k_attribute_heuristic_results ||
                     attribute == k_attribute_engine || attribute == k_attribute_engine_config
                 ? 1
                 : 0;
  }
  return 0;
}

SIM_EXPORT int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void*, int, int, void*,
                                                                        void*, void*, void*, void*,
                                                                        size_t* bytes) {
  return give(bytes, size_t{0});
}

SIM_EXPORT int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void*, int, int, void*, void*,
                                                                 void*, void*, void*, void*, void*,
                                                                 size_t* bytes) {
  return give(bytes, size_t{0});
}

SIM_EXPORT int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void*, int, int, void*, void*,
                                                                    size_t* bytes) {
  return give(bytes, size_t{0});
}

}  // namespace sim::libraries
