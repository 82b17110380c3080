#pragma once

// The part of the CUDA driver's interface that the shim uses, declared here so that it builds
// without the toolkit. A test checks every declaration against NVIDIA's cuda.h.

#include <cstddef>
#include <cstdint>

#include "abi/uuid.hpp"

namespace gpuseat::cuda {

using Status = int;
constexpr Status k_success = 0;
constexpr Status k_out_of_memory = 2;
constexpr Status k_no_gpu = 100;
constexpr Status k_invalid_device = 101;
constexpr Status k_not_found = 500;

using Ordinal = int;
using Address = unsigned long long;
using PhysicalHandle = unsigned long long;
using Flags64 = unsigned long long;
struct Opaque;
using Context = Opaque*;
using Stream = Opaque*;
using Event = Opaque*;
using Pool = Opaque*;
using Array = Opaque*;
using Graph = Opaque*;
using GraphExec = Opaque*;
using Node = Opaque*;

constexpr uintptr_t k_legacy_stream = 1;
constexpr uintptr_t k_per_thread_stream = 2;
constexpr uint64_t k_lookup_per_thread_stream = 2;
constexpr int k_location_device = 1;
constexpr int k_location_device_domain = 6;
constexpr int k_attribute_multiprocessors = 16;
constexpr int k_attribute_threads_per_multiprocessor = 39;
constexpr int k_attribute_major = 75;
constexpr int k_attribute_minor = 76;
constexpr int k_limit_stack = 0;
constexpr int k_limit_printf_buffer = 1;
constexpr int k_limit_heap = 2;
constexpr int k_pool_reserved_now = 5;
constexpr int k_graph_reserved_now = 2;
constexpr int k_allocation_node = 10;
constexpr int k_capture_active = 1;
constexpr int k_capture_mode_relaxed = 2;
constexpr unsigned k_array_layered = 0x01;
constexpr unsigned k_array_cubemap = 0x04;
constexpr unsigned k_array_sparse = 0x40;
constexpr unsigned k_array_deferred_mapping = 0x80;

// CUmemLocation.
struct Location {
  int type;
  int id;
};

// CUmemAllocationProp.
struct PhysicalProperties {
  int type, handle_types;
  Location location;
  uint64_t unused[2];
};

// CUmemPoolProps.
struct PoolProperties {
  int type, handle_types;
  Location location;
  uint64_t unused[9];
};

// CUDA_MEM_ALLOC_NODE_PARAMS.
struct AllocationNode {
  PoolProperties pool;
  const void* access;
  size_t access_count;
  size_t bytes;
  Address address;
};

// CUgraphNodeParams.
struct NodeParameters {
  int type;
  int unused_before[3];
  AllocationNode allocation;  // if the type says so
  uint64_t unused_after[15];
};

// CUDA_ARRAY_DESCRIPTOR.
struct ArrayShape {
  size_t width, height;
  int format;
  unsigned channels;
};

// CUDA_ARRAY3D_DESCRIPTOR.
struct ArrayShape3d {
  size_t width, height, depth;
  int format;
  unsigned channels;
  unsigned flags;
};

// The newest release whose header these lists were checked against.
constexpr int k_newest_known_version = 13050;

// X(symbol, name, since, parameters...): cuGetProcAddress answers `name` with `symbol` from
// version `since` on, until a later row of that name takes over. A _ptsz row applies only when
// the per-thread default stream is asked for.
#define GPUSEAT_CUDA_WRAPPED(X)                                                                    \
  X(cuInit, cuInit, 2000, unsigned)                                                                \
  X(cuGetProcAddress, cuGetProcAddress, 11030, const char*, void**, int, uint64_t)                 \
  X(cuGetProcAddress_v2, cuGetProcAddress, 12000, const char*, void**, int, uint64_t, int*)        \
  X(cuDeviceTotalMem_v2, cuDeviceTotalMem, 3020, size_t*, Ordinal)                                 \
  X(cuMemGetInfo_v2, cuMemGetInfo, 3020, size_t*, size_t*)                                         \
                                                                                                   \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000, Context*, Ordinal)                   \
  X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, 7000, Ordinal)                           \
  X(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease, 11000, Ordinal)                       \
  X(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 7000, Ordinal)                               \
  X(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset, 11000, Ordinal)                           \
  X(cuCtxCreate_v2, cuCtxCreate, 3020, Context*, unsigned, Ordinal)                                \
  X(cuCtxCreate_v3, cuCtxCreate, 11040, Context*, Opaque*, int, unsigned, Ordinal)                 \
  X(cuCtxCreate_v4, cuCtxCreate, 12050, Context*, Opaque*, unsigned, Ordinal)                      \
  X(cuCtxAttach, cuCtxAttach, 2000, Context*, unsigned)                                            \
  X(cuCtxDetach, cuCtxDetach, 2000, Context)                                                       \
  X(cuCtxSetLimit, cuCtxSetLimit, 3010, int, size_t)                                               \
  X(cuCtxDestroy, cuCtxDestroy, 2000, Context)                                                     \
  X(cuCtxDestroy_v2, cuCtxDestroy, 4000, Context)                                                  \
                                                                                                   \
  X(cuMemAlloc_v2, cuMemAlloc, 3020, Address*, size_t)                                             \
  X(cuMemAllocPitch_v2, cuMemAllocPitch, 3020, Address*, size_t*, size_t, size_t, unsigned)        \
  X(cuMemAllocManaged, cuMemAllocManaged, 6000, Address*, size_t, unsigned)                        \
  X(cuMemFree_v2, cuMemFree, 3020, Address)                                                        \
                                                                                                   \
  X(cuArrayCreate_v2, cuArrayCreate, 3020, Array*, const ArrayShape*)                              \
  X(cuArray3DCreate_v2, cuArray3DCreate, 3020, Array*, const ArrayShape3d*)                        \
  X(cuMipmappedArrayCreate, cuMipmappedArrayCreate, 5000, Array*, const ArrayShape3d*, unsigned)   \
  X(cuArrayDestroy, cuArrayDestroy, 2000, Array)                                                   \
  X(cuMipmappedArrayDestroy, cuMipmappedArrayDestroy, 5000, Array)                                 \
                                                                                                   \
  X(cuMemAllocAsync, cuMemAllocAsync, 11020, Address*, size_t, Stream)                             \
  X(cuMemAllocAsync_ptsz, cuMemAllocAsync, 11020, Address*, size_t, Stream)                        \
  X(cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync, 11020, Address*, size_t, Pool, Stream)       \
  X(cuMemAllocFromPoolAsync_ptsz, cuMemAllocFromPoolAsync, 11020, Address*, size_t, Pool, Stream)  \
  X(cuMemFreeAsync, cuMemFreeAsync, 11020, Address, Stream)                                        \
  X(cuMemFreeAsync_ptsz, cuMemFreeAsync, 11020, Address, Stream)                                   \
  X(cuMemPoolCreate, cuMemPoolCreate, 11020, Pool*, const PoolProperties*)                         \
  X(cuMemPoolDestroy, cuMemPoolDestroy, 11020, Pool)                                               \
  X(cuMemPoolTrimTo, cuMemPoolTrimTo, 11020, Pool, size_t)                                         \
  X(cuStreamEndCapture, cuStreamEndCapture, 10000, Stream, Graph*)                                 \
  X(cuStreamEndCapture_ptsz, cuStreamEndCapture, 10000, Stream, Graph*)                            \
  X(cuStreamSynchronize, cuStreamSynchronize, 2000, Stream)                                        \
  X(cuStreamSynchronize_ptsz, cuStreamSynchronize, 7000, Stream)                                   \
  X(cuEventSynchronize, cuEventSynchronize, 2000, Event)                                           \
  X(cuCtxSynchronize, cuCtxSynchronize, 2000, void)                                                \
  X(cuCtxSynchronize_v2, cuCtxSynchronize, 13000, Context)                                         \
                                                                                                   \
  X(cuGraphAddMemAllocNode, cuGraphAddMemAllocNode, 11040, Node*, Graph, const Node*, size_t,      \
    AllocationNode*)                                                                               \
  X(cuGraphAddNode, cuGraphAddNode, 12020, Node*, Graph, const Node*, size_t, NodeParameters*)     \
  X(cuGraphAddNode_v2, cuGraphAddNode, 12030, Node*, Graph, const Node*, const Opaque*, size_t,    \
    NodeParameters*)                                                                               \
  X(cuGraphAddNode_v3, cuGraphAddNode, 13040, Node*, Graph, const Node*, const Opaque*, size_t,    \
    NodeParameters*)                                                                               \
  X(cuGraphInstantiate, cuGraphInstantiate, 10000, GraphExec*, Graph, Node*, char*, size_t)        \
  X(cuGraphInstantiate_v2, cuGraphInstantiate, 11000, GraphExec*, Graph, Node*, char*, size_t)     \
  X(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040, GraphExec*, Graph, Flags64)   \
  X(cuGraphInstantiateWithParams, cuGraphInstantiateWithParams, 12000, GraphExec*, Graph, Opaque*) \
  X(cuGraphInstantiateWithParams_ptsz, cuGraphInstantiateWithParams, 12000, GraphExec*, Graph,     \
    Opaque*)                                                                                       \
  X(cuGraphDestroy, cuGraphDestroy, 10000, Graph)                                                  \
  X(cuGraphExecDestroy, cuGraphExecDestroy, 10000, GraphExec)                                      \
  X(cuDeviceGraphMemTrim, cuDeviceGraphMemTrim, 11040, Ordinal)                                    \
                                                                                                   \
  X(cuMemCreate, cuMemCreate, 10020, PhysicalHandle*, size_t, const PhysicalProperties*, Flags64)  \
  X(cuMemRelease, cuMemRelease, 10020, PhysicalHandle)                                             \
  X(cuMemRetainAllocationHandle, cuMemRetainAllocationHandle, 11000, PhysicalHandle*, void*)       \
  X(cuMemMap, cuMemMap, 10020, Address, size_t, size_t, PhysicalHandle, Flags64)                   \
  X(cuMemUnmap, cuMemUnmap, 10020, Address, size_t)

// X(symbol, parameters...): those that the shim only calls.
#define GPUSEAT_CUDA_CALLED(X)                                                         \
  X(cuDeviceGetCount, int*)                                                            \
  X(cuDeviceGetAttribute, int*, int, Ordinal)                                          \
  X(cuDeviceGetPCIBusId, char*, int, Ordinal)                                          \
  X(cuDeviceGetUuid, RawUuid*, Ordinal)                                                \
  X(cuDeviceGetUuid_v2, RawUuid*, Ordinal)                                             \
  X(cuDevicePrimaryCtxGetState, Ordinal, unsigned*, int*)                              \
  X(cuCtxGetCurrent, Context*)                                                         \
  X(cuCtxGetDevice, Ordinal*)                                                          \
  X(cuCtxGetLimit, size_t*, int)                                                       \
  X(cuStreamGetCtx, Stream, Context*)                                                  \
  X(cuStreamGetCaptureInfo_v2, Stream, int*, uint64_t*, Graph*, const Node**, size_t*) \
  X(cuThreadExchangeStreamCaptureMode, int*)                                           \
  X(cuDeviceGetMemPool, Pool*, Ordinal)                                                \
  X(cuDeviceGetDefaultMemPool, Pool*, Ordinal)                                         \
  X(cuMemPoolGetAttribute, Pool, int, void*)                                           \
  X(cuDeviceGetGraphMemAttribute, Ordinal, int, void*)

}  // namespace gpuseat::cuda
