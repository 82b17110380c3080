// Allocation, pools and copies.
#include "runtime/link.hpp"

namespace sim::runtime {

SIM_EXPORT int cudaMemGetInfo(size_t* free, size_t* total) {
  return forward<"cuMemGetInfo">(free, total);
}

SIM_EXPORT int cudaMalloc(void** address, size_t bytes) {
  *address = nullptr;
  return bytes == 0 ? note(enter_context()) : forward<"cuMemAlloc">(address, bytes);
}

SIM_EXPORT int cudaMallocPitch(void** address, size_t* pitch, size_t width, size_t height) {
  return forward<"cuMemAllocPitch">(address, pitch, width, height, 4U);
}

SIM_EXPORT int cudaMallocManaged(void** address, size_t bytes, unsigned attach) {
  return forward<"cuMemAllocManaged">(address, bytes, attach);
}

SIM_EXPORT int cudaFree(void* address) {
  return forward<"cuMemFree">(address);
}

SIM_EXPORT int cudaMallocAsync(void** address, size_t bytes, CUstream stream) {
  return forward<"cuMemAllocAsync">(address, bytes, stream);
}

SIM_EXPORT int cudaMallocFromPoolAsync(void** address, size_t bytes, CUmemoryPool pool,
                                       CUstream stream) {
  return forward<"cuMemAllocFromPoolAsync">(address, bytes, pool, stream);
}

SIM_EXPORT int cudaFreeAsync(void* address, CUstream stream) {
  return forward<"cuMemFreeAsync">(address, stream);
}

SIM_EXPORT int cudaDeviceGetDefaultMemPool(CUmemoryPool* pool, int device) {
  return ask<"cuDeviceGetDefaultMemPool">(pool, device);
}

SIM_EXPORT int cudaMemPoolGetAttribute(CUmemoryPool pool, int attribute, void* value) {
  return ask<"cuMemPoolGetAttribute">(pool, attribute, value);
}

SIM_EXPORT int cudaMemPoolSetAttribute(CUmemoryPool pool, int attribute, void* value) {
  return ask<"cuMemPoolSetAttribute">(pool, attribute, value);
}

SIM_EXPORT int cudaMemPoolSetAccess(CUmemoryPool pool, const void* access, size_t count) {
  return ask<"cuMemPoolSetAccess">(pool, access, count);
}

SIM_EXPORT int cudaMemPoolTrimTo(CUmemoryPool pool, size_t keep_bytes) {
  return ask<"cuMemPoolTrimTo">(pool, keep_bytes);
}

SIM_EXPORT int cudaHostAlloc(void** address, size_t bytes, unsigned flags) {
  return forward<"cuMemHostAlloc">(address, bytes, flags);
}

SIM_EXPORT int cudaMallocHost(void** address, size_t bytes) {
  return cudaHostAlloc(address, bytes, 0);
}

SIM_EXPORT int cudaFreeHost(void* address) {
  return forward<"cuMemFreeHost">(address);
}

SIM_EXPORT int cudaHostRegister(void* address, size_t bytes, unsigned flags) {
  return forward<"cuMemHostRegister">(address, bytes, flags);
}

SIM_EXPORT int cudaHostUnregister(void* address) {
  return forward<"cuMemHostUnregister">(address);
}

SIM_EXPORT int cudaPointerGetAttributes(cudaPointerAttributes* all, const void* address) {
  int managed = 0;
  int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                      CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER,
                      CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void* outputs[] = {&all->type, &all->device, &all->devicePointer, &all->hostPointer, &managed};
  const int error = ask<"cuPointerGetAttributes">(5U, attributes, outputs, address);
  if (managed != 0) {
    all->type = cudaMemoryTypeManaged;
  }
  return error;
}

SIM_EXPORT int cudaMemcpyAsync(void* target, const void* source, size_t bytes, int kind,
                               CUstream stream) {
  return kind == cudaMemcpyDeviceToDevice
             ? forward<"cuMemcpyDtoDAsync">(target, source, bytes, stream)
             : forward<"cuMemcpyAsync">(target, source, bytes, stream);
}

SIM_EXPORT int cudaMemcpy(void* target, const void* source, size_t bytes, int kind) {
  return cudaMemcpyAsync(target, source, bytes, kind, nullptr);
}

SIM_EXPORT int cudaMemcpyPeerAsync(void* target, int /*target_device*/, const void* source,
                                   int /*source_device*/, size_t bytes, CUstream stream) {
  return cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice, stream);
}

SIM_EXPORT int cudaMemsetAsync(void* target, int value, size_t bytes, CUstream stream) {
  return forward<"cuMemsetD8Async">(target, static_cast<unsigned char>(value), bytes, stream);
}

SIM_EXPORT int cudaMemset(void* target, int value, size_t bytes) {
  return cudaMemsetAsync(target, value, bytes, nullptr);
}

}  // namespace sim::runtime
