// What CUDA 12's runtime interface adds to the driver's, under NVIDIA's names so that a test can
// compare it with the headers. The runtime shares its handles and error numbers with the driver.
#pragma once

#include "driver/types.hpp"

enum {
  cudaErrorInsufficientDriver = 35,
  cudaMemcpyDeviceToDevice = 3,
  cudaMemoryTypeManaged = 3,
};

struct dim3 {
  unsigned x;
  unsigned y;
  unsigned z;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  CUstream stream;
  void* attrs;
  unsigned numAttrs;
};

struct cudaPointerAttributes {
  int type;
  int device;
  void* devicePointer;
  void* hostPointer;
};

struct cudaFuncAttributes {
  size_t sharedSizeBytes;
  size_t constSizeBytes;
  size_t localSizeBytes;
  int maxThreadsPerBlock;
  int numRegs;
  int ptxVersion;
  int binaryVersion;
  int cacheModeCA;
  int maxDynamicSharedSizeBytes;
  int unused[23];
};

struct cudaDeviceProp {
  char name[256];
  CUuuid uuid;
  int unused0[3];
  size_t totalGlobalMem;
  size_t sharedMemPerBlock;
  int regsPerBlock;
  int warpSize;
  size_t memPitch;
  int maxThreadsPerBlock;
  int maxThreadsDim[3];
  int maxGridSize[3];
  int clockRate;
  size_t totalConstMem;
  int major;
  int minor;
  size_t textureAlignment;
  int unused1[3];
  int multiProcessorCount;
  int kernelExecTimeoutEnabled;
  int integrated;
  int canMapHostMemory;
  int computeMode;
  int unused2[42];
  int concurrentKernels;
  int ECCEnabled;
  int pciBusID;
  int unused3[3];
  int asyncEngineCount;
  int unifiedAddressing;
  int memoryClockRate;
  int memoryBusWidth;
  int l2CacheSize;
  int persistingL2CacheMaxSize;
  int maxThreadsPerMultiProcessor;
  int unused4[3];
  size_t sharedMemPerMultiprocessor;
  int regsPerMultiprocessor;
  int managedMemory;
  int unused5[10];
  size_t sharedMemPerBlockOptin;
  int unused6[2];
  int maxBlocksPerMultiProcessor;
  int unused7[7];
  int memoryPoolsSupported;
  int unused8[71];
};
