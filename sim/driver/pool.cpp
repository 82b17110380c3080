// Stream-ordered allocation.
#include "driver/pool.hpp"

#include "driver/graph.hpp"
#include "driver/memory.hpp"
#include "driver/reserve.hpp"
#include "driver/stream.hpp"

struct CUmemPoolHandle_st {
  explicit CUmemPoolHandle_st(CUdevice device) : heap(sim::driver::Use::pool, device, this) {}

  sim::driver::Heap heap;
  sim::driver::Reserve reserve;
  sim::driver::Gauge used;
  uint64_t threshold_bytes = 0;
  uint64_t max_bytes = 0;  // 0 for no limit.
  int reuse_policies[CU_MEMPOOL_ATTR_RELEASE_THRESHOLD] = {0, 1, 1, 1};
  bool destroyed = false;  // It lingers until its last allocation is freed.
};

namespace sim::driver {
namespace {

using Pool = CUmemPoolHandle_st;

auto& g_pools = immortal<Registry<Pool>>();
Pool* g_default_pool[k_max_devices];
Pool* g_chosen_pool[k_max_devices];

Pool& live_pool(CUmemoryPool handle) {
  require(!g_pools.get(handle).destroyed);
  return *handle;
}

Pool& default_pool(CUdevice device) {
  machine_index(device);
  if (g_default_pool[device] == nullptr) {
    g_default_pool[device] = g_pools.add(device);
  }
  return *g_default_pool[device];
}

Pool& current_pool(CUdevice device) {
  Pool& fallback = default_pool(device);
  return g_chosen_pool[device] == nullptr ? fallback : *g_chosen_pool[device];
}

void trim(Pool& pool, uint64_t keep_bytes) {
  pool.reserve.shrink_to(pool.heap.device(), std::max(keep_bytes, pool.heap.footprint_bytes()));
}

void remove_if_finished(Pool& pool) {
  if (pool.destroyed && pool.used.now == 0) {
    trim(pool, 0);
    g_pools.remove(&pool);
  }
}

CUdeviceptr allocate_from(Pool& pool, uint64_t bytes, const Stream& stream) {
  if (bytes == 0) {
    return 0;
  }
  if (stream.capture != nullptr) {
    return add_allocation_node(*stream.capture, pool.heap.device(), bytes).allocation->address();
  }
  const CUdeviceptr address = pool.heap.allocate(bytes);
  try {
    require(pool.max_bytes == 0 || pool.heap.footprint_bytes() <= pool.max_bytes,
            CUDA_ERROR_OUT_OF_MEMORY);
    pool.reserve.grow_to(pool.heap.device(), pool.heap.footprint_bytes());
  } catch (CUresult) {
    pool.heap.release(address);
    throw;
  }
  pool.used.set(pool.used.now + bytes);
  return address;
}

bool is_reuse_policy(int attribute) {
  return attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
         attribute <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

uint64_t& size_attribute(Pool& pool, int attribute) {
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return pool.threshold_bytes;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      return pool.reserve.bytes().now;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      return pool.reserve.bytes().high;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return pool.used.now;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return pool.used.high;
    default:
      throw CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

void free_to_pool(const Allocation& allocation) {
  Pool& pool = *static_cast<Pool*>(allocation.heap->owner());
  pool.heap.release(allocation.start);
  pool.used.now -= allocation.bytes;
  remove_if_finished(pool);
}

void release_pool_surplus(CUdevice device) {
  g_pools.for_each([&](Pool& pool) {
    if (pool.heap.device() == device) {
      trim(pool, pool.threshold_bytes / Reserve::k_chunk_bytes * Reserve::k_chunk_bytes);
    }
  });
}

SIM_STREAM_ENTRY(11020, cuMemAllocAsync, (CUdeviceptr * address, size_t bytes, CUstream stream),
                 (address, bytes, stream)) {
  return call([&] {
    require(address != nullptr);
    const Stream& queue = find_stream(stream);
    *address = allocate_from(current_pool(queue.context->device), bytes, queue);
  });
}

SIM_STREAM_ENTRY(11020, cuMemAllocFromPoolAsync,
                 (CUdeviceptr * address, size_t bytes, CUmemoryPool pool, CUstream stream),
                 (address, bytes, pool, stream)) {
  return call([&] {
    require(address != nullptr);
    *address = allocate_from(live_pool(pool), bytes, find_stream(stream));
  });
}

SIM_STREAM_ENTRY(11020, cuMemFreeAsync, (CUdeviceptr address, CUstream stream), (address, stream)) {
  return call([&] {
    Graph* capture = find_stream(stream).capture;
    if (address != 0 && capture != nullptr) {
      add_free_node(*capture, address);
    } else if (address != 0) {
      free_device_memory(allocation_at(address));
    }
  });
}

SIM_ENTRY(11020, cuMemPoolCreate, (CUmemoryPool * pool, const CUmemPoolProps* properties)) {
  return call([&] {
    require(pool != nullptr);
    *pool = g_pools.add(device_at(at(properties).location));
    (*pool)->max_bytes = properties->maxSize;
  });
}

SIM_ENTRY(11020, cuMemPoolDestroy, (CUmemoryPool handle)) {
  return call([&] {
    Pool& pool = live_pool(handle);
    require(std::ranges::count(g_default_pool, handle) == 0);
    wait_for_card("cuMemPoolDestroy", pool.heap.device());
    std::ranges::replace(g_chosen_pool, handle, nullptr);
    pool.destroyed = true;
    remove_if_finished(pool);
  });
}

SIM_ENTRY(11020, cuDeviceGetDefaultMemPool, (CUmemoryPool * pool, CUdevice device)) {
  return call([&] { at(pool) = &default_pool(device); });
}

SIM_ENTRY(11020, cuDeviceGetMemPool, (CUmemoryPool * pool, CUdevice device)) {
  return call([&] { at(pool) = &current_pool(device); });
}

SIM_ENTRY(11020, cuDeviceSetMemPool, (CUdevice device, CUmemoryPool pool)) {
  return call([&] {
    machine_index(device);
    require(live_pool(pool).heap.device() == device);
    g_chosen_pool[device] = pool;
  });
}

SIM_ENTRY(11020, cuMemPoolTrimTo, (CUmemoryPool pool, size_t keep_bytes)) {
  return call([&] {
    wait_for_card("cuMemPoolTrimTo", live_pool(pool).heap.device());
    trim(*pool, keep_bytes);
  });
}

SIM_ENTRY(11020, cuMemPoolGetAttribute, (CUmemoryPool pool, int attribute, void* value)) {
  return call([&] {
    if (is_reuse_policy(attribute)) {
      at(static_cast<int*>(value)) = live_pool(pool).reuse_policies[attribute];
    } else {
      at(static_cast<uint64_t*>(value)) = size_attribute(live_pool(pool), attribute);
    }
  });
}

SIM_ENTRY(11020, cuMemPoolSetAttribute, (CUmemoryPool pool, int attribute, void* value)) {
  return call([&] {
    if (is_reuse_policy(attribute)) {
      live_pool(pool).reuse_policies[attribute] = at(static_cast<int*>(value));
      return;
    }
    const uint64_t bytes = at(static_cast<uint64_t*>(value));
    const bool is_mark = attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH ||
                         attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
    require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || (is_mark && bytes == 0));
    size_attribute(live_pool(pool), attribute) = bytes;
  });
}

SIM_ENTRY(11020, cuMemPoolSetAccess, (CUmemoryPool pool, const void* /*access*/, size_t)) {
  return call([&] { live_pool(pool); });
}

}  // namespace sim::driver
