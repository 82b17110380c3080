// Plain, pitched, managed and pinned memory, and questions about pointers.
#include "driver/memory.hpp"

#include "driver/context.hpp"
#include "driver/graph_memory.hpp"
#include "driver/pool.hpp"
#include "driver/virtual_memory.hpp"
#include "state/accounts.hpp"

namespace sim::driver {
namespace {

constexpr uint64_t k_pitch_alignment = 512;

struct Pointer {
  CUdeviceptr start = 0;
  uint64_t bytes = 0;  // 0 if CUDA does not know the address.
  CUdevice device = k_host;
  Use use = Use::plain;
  void* owner = nullptr;
};

Pointer identify(CUdeviceptr address) {
  if (const std::optional<Allocation> found = find_allocation(address)) {
    const Heap& heap = *found->heap;
    return {found->start, found->bytes, heap.device(), heap.use(), heap.owner()};
  }
  if (const std::optional<MappedRange> found = find_mapping(address)) {
    return {found->start, found->bytes, found->device};
  }
  return {};
}

void read_attribute(const Pointer& pointer, CUdeviceptr address, int attribute, void* output) {
  const auto give = [&]<typename Value>(Value value) { at(static_cast<Value*>(output)) = value; };
  const bool known = pointer.bytes != 0;
  const bool on_host = pointer.use == Use::host || pointer.device == k_host;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give(pointer.use == Use::pool ? nullptr : pointer.owner);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return give(pointer.use == Use::pool ? pointer.owner : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(known ? int{on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE} : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return give(known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return give(on_host || pointer.use == Use::managed ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return give(pointer.use == Use::managed ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return give(known ? pointer.device : -2);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return give(pointer.start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return give(pointer.bytes);
    default:
      throw CUDA_ERROR_NOT_SUPPORTED;
  }
}

}  // namespace

void free_device_memory(const Allocation& allocation) {
  const Use use = allocation.heap->use();
  if (use == Use::pool) {
    free_to_pool(allocation);
  } else if (use == Use::graph) {
    graph_allocation_at(allocation.start)->free();
  } else {
    require(use == Use::plain || use == Use::managed);
    allocation.heap->release(allocation.start);
  }
}

SIM_ENTRY(3020, cuMemGetInfo_v2, (size_t * free, size_t* total)) {
  return call([&] {
    const CUdevice device = current_context().device;
    give_if_asked(free, free_bytes(machine_index(device)));
    give_if_asked(total, describe(device).capacity_bytes());
  });
}

SIM_ENTRY(3020, cuMemAlloc_v2, (CUdeviceptr * address, size_t bytes)) {
  return call([&] {
    require(address != nullptr);
    *address = current_context().plain.allocate(bytes);
  });
}

SIM_ENTRY(3020, cuMemAllocPitch_v2,
          (CUdeviceptr * address, size_t* pitch, size_t width, size_t height, unsigned element)) {
  return call([&] {
    require(address != nullptr && pitch != nullptr && height != 0);
    require(element == 4 || element == 8 || element == 16);
    require(width <= k_largest_bytes / height, CUDA_ERROR_OUT_OF_MEMORY);
    *address = current_context().plain.allocate(round_up(width, k_pitch_alignment) * height);
    *pitch = round_up(width, k_pitch_alignment);
  });
}

// Charged at once, as if a kernel had touched all of it.
SIM_ENTRY(6000, cuMemAllocManaged, (CUdeviceptr * address, size_t bytes, unsigned attach)) {
  return call([&] {
    require(address != nullptr && (attach == 1 || attach == 2));
    *address = current_context().managed.allocate(bytes);
  });
}

SIM_ENTRY(3020, cuMemFree_v2, (CUdeviceptr address)) {
  return call([&] {
    if (address == 0) {
      return;
    }
    const Allocation allocation = allocation_at(address);
    const bool pooled = allocation.heap->use() == Use::pool;
    const CUdevice device = allocation.heap->device();
    free_device_memory(allocation);
    if (pooled) {
      release_pool_surplus(device);
    }
  });
}

SIM_ENTRY(2020, cuMemHostAlloc, (void** address, size_t bytes, unsigned /*flags*/)) {
  return call([&] {
    require(address != nullptr);
    *address =
        bytes == 0 ? nullptr : reinterpret_cast<void*>(current_context().host.allocate(bytes));
  });
}

SIM_ENTRY(3020, cuMemAllocHost_v2, (void** address, size_t bytes)) {
  return cuMemHostAlloc(address, bytes, 0);
}

SIM_ENTRY(2000, cuMemFreeHost, (void* address)) {
  return call([&] {
    if (address != nullptr) {
      const Allocation allocation = allocation_at(reinterpret_cast<CUdeviceptr>(address));
      require(allocation.heap->use() == Use::host);
      allocation.heap->release(allocation.start);
    }
  });
}

// All host memory is within the simulated device's reach already.
SIM_ENTRY(6050, cuMemHostRegister_v2, (void* address, size_t bytes, unsigned /*flags*/)) {
  return call([&] { require(address != nullptr && bytes != 0); });
}

SIM_ENTRY(4000, cuMemHostUnregister, (void* address)) {
  return call([&] { require(address != nullptr); });
}

SIM_ENTRY(3020, cuMemHostGetDevicePointer_v2, (CUdeviceptr * address, void* host, unsigned)) {
  return call([&] { at(address) = reinterpret_cast<CUdeviceptr>(host); });
}

SIM_ENTRY(3020, cuMemGetAddressRange_v2,
          (CUdeviceptr * start, size_t* bytes, CUdeviceptr address)) {
  return call([&] {
    const Pointer pointer = identify(address);
    require(pointer.bytes != 0, CUDA_ERROR_NOT_FOUND);
    give_if_asked(start, pointer.start);
    give_if_asked(bytes, pointer.bytes);
  });
}

SIM_ENTRY(4000, cuPointerGetAttribute, (void* output, int attribute, CUdeviceptr address)) {
  return call([&] {
    const Pointer pointer = identify(address);
    require(pointer.bytes != 0);
    read_attribute(pointer, address, attribute, output);
  });
}

// Unlike the singular form, this one accepts any address.
SIM_ENTRY(7000, cuPointerGetAttributes,
          (unsigned count, int* attributes, void** outputs, CUdeviceptr address)) {
  return call([&] {
    require(attributes != nullptr && outputs != nullptr);
    for (unsigned i = 0; i < count; ++i) {
      read_attribute(identify(address), address, attributes[i], outputs[i]);
    }
  });
}

}  // namespace sim::driver
