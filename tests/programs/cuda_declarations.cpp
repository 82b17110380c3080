// Compiles only if the shim's own CUDA declarations agree with NVIDIA's header.
#define __CUDA_API_VERSION_INTERNAL  // declares every version of a function under its own name
#include <cuda.h>
#include <cudaTypedefs.h>

#include "same_abi.hpp"
#include "shim/cuda_api.hpp"

namespace gpuseat::cuda {

#define CHECK_CALLED(symbol, ...) \
  static_assert(same_abi<Status(__VA_ARGS__), decltype(symbol)>, #symbol);
// Against the function itself, and against what cuGetProcAddress promises for that version.
#define CHECK_WRAPPED(symbol, name, since, ...)                                              \
  CHECK_CALLED(symbol, __VA_ARGS__)                                                          \
  static_assert(same_abi<Status(__VA_ARGS__), std::remove_pointer_t<PFN_##name##_v##since>>, \
                #symbol);
using PFN_cuStreamSynchronize_v7000 = PFN_cuStreamSynchronize_v7000_ptsz;
GPUSEAT_CUDA_CALLED(CHECK_CALLED)
GPUSEAT_CUDA_WRAPPED(CHECK_WRAPPED)

SAME_FIELD(Location, type, CUmemLocation, type);
SAME_FIELD(Location, id, CUmemLocation, id);
SAME_FIELD(PhysicalProperties, location, CUmemAllocationProp, location);
SAME_FIELD(PoolProperties, location, CUmemPoolProps, location);
SAME_FIELD(AllocationNode, pool, CUDA_MEM_ALLOC_NODE_PARAMS, poolProps);
SAME_FIELD(AllocationNode, bytes, CUDA_MEM_ALLOC_NODE_PARAMS, bytesize);
SAME_FIELD(AllocationNode, address, CUDA_MEM_ALLOC_NODE_PARAMS, dptr);
SAME_FIELD(NodeParameters, type, CUgraphNodeParams, type);
SAME_FIELD(NodeParameters, allocation, CUgraphNodeParams, alloc);
SAME_FIELD(ArrayShape, height, CUDA_ARRAY_DESCRIPTOR, Height);
SAME_FIELD(ArrayShape, format, CUDA_ARRAY_DESCRIPTOR, Format);
SAME_FIELD(ArrayShape, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
SAME_FIELD(ArrayShape3d, depth, CUDA_ARRAY3D_DESCRIPTOR, Depth);
SAME_FIELD(ArrayShape3d, format, CUDA_ARRAY3D_DESCRIPTOR, Format);
SAME_FIELD(ArrayShape3d, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
SAME_FIELD(ArrayShape3d, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);

static_assert(k_newest_known_version == CUDA_VERSION);
static_assert(k_success == CUDA_SUCCESS);
static_assert(k_out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(k_invalid_device == CUDA_ERROR_INVALID_DEVICE);
static_assert(k_not_found == CUDA_ERROR_NOT_FOUND);
static_assert(k_lookup_per_thread_stream == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
static_assert(k_location_device == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(k_location_device_domain == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN);
static_assert(k_no_gpu == CUDA_ERROR_NO_DEVICE);
static_assert(k_attribute_multiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(k_attribute_threads_per_multiprocessor ==
              CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
static_assert(k_attribute_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(k_attribute_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(k_limit_stack == CU_LIMIT_STACK_SIZE);
static_assert(k_limit_printf_buffer == CU_LIMIT_PRINTF_FIFO_SIZE);
static_assert(k_limit_heap == CU_LIMIT_MALLOC_HEAP_SIZE);
static_assert(k_pool_reserved_now == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
static_assert(k_graph_reserved_now == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
static_assert(k_allocation_node == CU_GRAPH_NODE_TYPE_MEM_ALLOC);
static_assert(k_capture_active == CU_STREAM_CAPTURE_STATUS_ACTIVE);
static_assert(k_capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(k_array_layered == CUDA_ARRAY3D_LAYERED);
static_assert(k_array_cubemap == CUDA_ARRAY3D_CUBEMAP);
static_assert(k_array_sparse == CUDA_ARRAY3D_SPARSE);
static_assert(k_array_deferred_mapping == CUDA_ARRAY3D_DEFERRED_MAPPING);

}  // namespace gpuseat::cuda
