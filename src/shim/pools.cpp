#include "shim/pools.hpp"

#include <utility>

namespace gpuseat::shim {

PoolState* Pools::add(Pool handle, Ordinal device) {
  const Lock lock(m_mutex);
  PoolState** pool = m_pools.add(key_of(handle));
  if (pool != nullptr && *pool == nullptr) {
    *pool = static_cast<PoolState*>(std::malloc(sizeof(PoolState)));
    if (*pool == nullptr) {
      m_pools.erase(key_of(handle));
      return nullptr;
    }
    **pool = {handle, device, 0, 1};
    __atomic_store_n(&m_in_use, true, __ATOMIC_RELAXED);
  }
  return pool != nullptr ? *pool : nullptr;
}

PoolState* Pools::find(Pool handle) {
  PoolState* usual = __atomic_load_n(&m_first_default, __ATOMIC_ACQUIRE);
  if (usual != nullptr && usual->handle == handle) {
    return usual;
  }
  {
    const Lock lock(m_mutex);
    if (PoolState** pool = m_pools.find(key_of(handle))) {
      return *pool;
    }
  }
  int devices = 0;
  driver::cuDeviceGetCount(&devices);
  for (Ordinal device = 0; device < devices; ++device) {
    if (Pool own = nullptr;
        driver::cuDeviceGetDefaultMemPool(&own, device) == k_success && own == handle) {
      PoolState* pool = add(handle, device);
      if (usual == nullptr) {
        __atomic_store_n(&m_first_default, pool, __ATOMIC_RELEASE);
      }
      return pool;
    }
  }
  return nullptr;
}

int64_t Pools::measure(PoolState& pool) {
  uint64_t reserved = 0;
  if (pool.handle == nullptr ||
      driver::cuMemPoolGetAttribute(pool.handle, k_pool_reserved_now, &reserved) != k_success) {
    return 0;
  }
  return static_cast<int64_t>(reserved - std::exchange(pool.counted, reserved));
}

void Pools::drop_reference(PoolState& pool, Meter& meter) {
  if (__atomic_sub_fetch(&pool.references, 1, __ATOMIC_ACQ_REL) == 0) {
    meter.add(pool.device, -static_cast<int64_t>(pool.counted));
    std::free(&pool);
  }
}

void Pools::record_allocation(PoolState& pool, Reservation& reservation) {
  const Lock lock(m_mutex);
  __atomic_add_fetch(&pool.references, 1, __ATOMIC_RELAXED);
  reservation.settle(measure(pool));
}

Status Pools::destroy(Pool handle, Meter& meter) {
  // Under the lock, so that no other thread measures a pool that has gone.
  const Lock lock(m_mutex);
  const Status status = driver::cuMemPoolDestroy(handle);
  if (PoolState** found = m_pools.find(key_of(handle)); status == k_success && found != nullptr) {
    PoolState& pool = **found;
    m_pools.erase(key_of(handle));
    pool.handle = nullptr;
    drop_reference(pool, meter);
  }
  return status;
}

void Pools::recount(Meter& meter, Ordinal trimmed) {
  if (!__atomic_load_n(&m_in_use, __ATOMIC_RELAXED)) {
    return;
  }
  const CaptureExemption exemption;
  const Lock lock(m_mutex);
  m_pools.for_each([&](uint64_t, PoolState* pool) {
    if (trimmed != k_no_device && pool->device == trimmed) {
      driver::cuMemPoolTrimTo(pool->handle, 0);
    }
    meter.add(pool->device, measure(*pool));
  });
}

}  // namespace gpuseat::shim
