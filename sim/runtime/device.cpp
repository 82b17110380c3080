// Choosing and describing devices.
#include <pthread.h>

#include "runtime/link.hpp"
#include "state/layout.hpp"

namespace sim::runtime {
namespace {

pthread_mutex_t g_primary_mutex = PTHREAD_MUTEX_INITIALIZER;
CUcontext g_primary[k_max_devices];  // Retained once, for the whole process.
thread_local int g_device;

int use_primary_context(int device) {
  unsigned flags = 0;
  int active = 0;
  pthread_mutex_lock(&g_primary_mutex);
  int error = invoke<"cuDevicePrimaryCtxGetState">(device, &flags, &active);
  if (error == 0 && (g_primary[device] == nullptr || active == 0)) {
    error = invoke<"cuDevicePrimaryCtxRetain">(&g_primary[device], device);
  }
  pthread_mutex_unlock(&g_primary_mutex);
  return error != 0 ? error : invoke<"cuCtxSetCurrent">(g_primary[device]);
}

void read_attributes(cudaDeviceProp& all, int device) {
  const auto read = [&]<typename Field>(Field& field, int attribute) {
    int value = 0;
    invoke<"cuDeviceGetAttribute">(&value, attribute, device);
    field = static_cast<Field>(value);
  };
  for (int axis = 0; axis < 3; ++axis) {
    read(all.maxThreadsDim[axis], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis);
    read(all.maxGridSize[axis], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis);
  }
  read(all.sharedMemPerBlock, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  read(all.regsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  read(all.warpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  read(all.memPitch, CU_DEVICE_ATTRIBUTE_MAX_PITCH);
  read(all.maxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  read(all.clockRate, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  read(all.totalConstMem, CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY);
  read(all.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  read(all.minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  read(all.textureAlignment, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT);
  read(all.multiProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  read(all.integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
  read(all.canMapHostMemory, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
  read(all.computeMode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
  read(all.concurrentKernels, CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS);
  read(all.pciBusID, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
  read(all.asyncEngineCount, CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT);
  read(all.unifiedAddressing, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING);
  read(all.memoryClockRate, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  read(all.memoryBusWidth, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  read(all.l2CacheSize, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  read(all.maxThreadsPerMultiProcessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  read(all.sharedMemPerMultiprocessor, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  read(all.regsPerMultiprocessor, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  read(all.managedMemory, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
  read(all.sharedMemPerBlockOptin, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  read(all.maxBlocksPerMultiProcessor, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
  read(all.memoryPoolsSupported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
}

}  // namespace

int enter_context() {
  if (const int error = start_driver()) {
    return error;
  }
  int device = 0;
  return invoke<"cuCtxGetDevice">(&device) == 0 ? 0 : use_primary_context(g_device);
}

SIM_EXPORT int cudaGetDeviceCount(int* count) {
  *count = 0;
  return ask<"cuDeviceGetCount">(count);
}

// Since CUDA 12 this creates the context.
SIM_EXPORT int cudaSetDevice(int device) {
  int error = start_driver();
  if (error == 0 && (error = use_primary_context(device)) == 0) {
    g_device = device;
  }
  return note(error);
}

SIM_EXPORT int cudaGetDevice(int* device) {
  const int error = start_driver();
  if (error != 0 || invoke<"cuCtxGetDevice">(device) != 0) {
    *device = g_device;
  }
  return note(error);
}

SIM_EXPORT int cudaDeviceReset() {
  int device = 0;
  cudaGetDevice(&device);
  return ask<"cuDevicePrimaryCtxReset">(device);
}

SIM_EXPORT int cudaDeviceSynchronize() {
  return forward<"cuCtxSynchronize">();
}

SIM_EXPORT int cudaGetDeviceProperties_v2(cudaDeviceProp* all, int device) {
  *all = {};
  if (const int error = ask<"cuDeviceTotalMem">(&all->totalGlobalMem, device)) {
    return error;
  }
  invoke<"cuDeviceGetName">(all->name, int{sizeof all->name}, device);
  invoke<"cuDeviceGetUuid">(&all->uuid, device);
  read_attributes(*all, device);
  return 0;
}
SIM_ALIAS(cudaGetDeviceProperties, cudaGetDeviceProperties_v2);

SIM_EXPORT int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return ask<"cuDeviceGetAttribute">(value, attribute, device);
}

SIM_EXPORT int cudaDeviceGetPCIBusId(char* id, int size, int device) {
  return ask<"cuDeviceGetPCIBusId">(id, size, device);
}

SIM_EXPORT int cudaDeviceCanAccessPeer(int* answer, int device, int peer) {
  return ask<"cuDeviceCanAccessPeer">(answer, device, peer);
}

SIM_EXPORT int cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  CUcontext context = nullptr;
  const int error = ask<"cuDevicePrimaryCtxRetain">(&context, peer);
  return error != 0 ? error : forward<"cuCtxEnablePeerAccess">(context, flags);
}

}  // namespace sim::runtime
