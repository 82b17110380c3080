#include "shim/pools.hpp"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace gpuseat::shim {

// Rounded up as the driver might, so that many small allocations do not pass for one large one.
Bytes PoolCount::start_allocation(Bytes bytes) {
  const Bytes taken = bytes < k_page_bytes ? std::bit_ceil(bytes) : round_up(bytes, k_page_bytes);
  __atomic_add_fetch(&m_allocated, taken, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&m_being_reused, __ATOMIC_SEQ_CST)) {
    const Lock wait_for_reuse(m_mutex);
  }
  return taken;
}

void PoolCount::end_allocation(Bytes taken, Meter& meter) {
  if (__atomic_sub_fetch(&m_allocated, taken, __ATOMIC_SEQ_CST) == 0 &&
      __atomic_load_n(&m_destroyed, __ATOMIC_SEQ_CST)) {
    retire_if_finished(meter);
  }
}

void PoolCount::retire_if_finished(Meter& meter) {
  const Lock lock(m_mutex);
  if (m_destroyed && allocated() == 0) {
    meter.add(m_device, -static_cast<int64_t>(std::exchange(m_counted, 0)));
    m_most_granted = 0;
    __atomic_store_n(&m_destroyed, false, __ATOMIC_SEQ_CST);
    m_vacant = true;
  }
}

int64_t PoolCount::measure() {
  uint64_t reserved = 0;
  if (m_handle == nullptr ||
      driver::cuMemPoolGetAttribute(m_handle, k_pool_reserved_now, &reserved) != k_success) {
    return 0;
  }
  if (reserved < m_counted) {
    m_most_granted -= std::min(m_most_granted, m_counted - reserved);
  }
  return static_cast<int64_t>(reserved - std::exchange(m_counted, reserved));
}

void PoolCount::note_grant(Bytes taken) {
  m_most_granted =
      std::max(m_most_granted, __atomic_add_fetch(&m_granted, taken, __ATOMIC_SEQ_CST));
}

// Settles under the lock. The growth may come from another thread's allocation, and must be counted
// before that thread measures no growth and gives back its reservation.
void PoolCount::record_grant(Bytes taken, Reservation& reservation) {
  const Lock lock(m_mutex);
  reservation.settle(measure());
  note_grant(taken);
}

void PoolCount::trim() {
  Pool pool = nullptr;
  {
    const Lock lock(m_mutex);
    pool = m_handle;
    __atomic_add_fetch(&m_trimmers, 1, __ATOMIC_SEQ_CST);
  }
  if (pool != nullptr) {
    driver::cuMemPoolTrimTo(pool, 0);
  }
  __atomic_sub_fetch(&m_trimmers, 1, __ATOMIC_SEQ_CST);
}

PoolCount::Reuse::Reuse(PoolCount& pool) : m_pool(pool), m_lock(pool.m_mutex) {
  __atomic_store_n(&pool.m_being_reused, true, __ATOMIC_SEQ_CST);
}

PoolCount::Reuse::~Reuse() {
  __atomic_store_n(&m_pool.m_being_reused, false, __ATOMIC_SEQ_CST);
}

Bytes PoolCount::Reuse::shortfall() const {
  const Bytes allocated = m_pool.allocated();
  return allocated - std::min(allocated, m_pool.m_most_granted);
}

PoolCount* Pools::find_known(Pool handle) const {
  if (handle == nullptr) {
    return nullptr;
  }
  PoolCount* pool = first();
  while (pool != nullptr && pool->handle() != handle) {
    pool = pool->m_next;
  }
  return pool;
}

PoolCount* Pools::add(Pool handle, Ordinal device) {
  const Lock adding(m_adding);
  if (PoolCount* known = find_known(handle)) {
    return known;
  }
  const auto occupy = [&](PoolCount& pool) {
    const Lock lock(pool.m_mutex);
    if (!std::exchange(pool.m_vacant, false)) {
      return false;
    }
    pool.m_device = device;
    __atomic_store_n(&pool.m_handle, handle, __ATOMIC_RELEASE);
    return true;
  };
  for (PoolCount* pool = first(); pool != nullptr; pool = pool->m_next) {
    if (occupy(*pool)) {
      return pool;
    }
  }
  void* storage = std::malloc(sizeof(PoolCount));
  if (storage == nullptr) {
    return nullptr;
  }
  auto* pool = new (storage) PoolCount;
  pool->m_next = m_first;
  occupy(*pool);
  __atomic_store_n(&m_first, pool, __ATOMIC_RELEASE);
  return pool;
}

PoolCount* Pools::find(Pool handle) {
  if (PoolCount* known = find_known(handle)) {
    return known;
  }
  int devices = 0;
  driver::cuDeviceGetCount(&devices);
  for (Ordinal device = 0; device < devices; ++device) {
    if (Pool own = nullptr;
        driver::cuDeviceGetDefaultMemPool(&own, device) == k_success && own == handle) {
      return add(handle, device);
    }
  }
  return nullptr;
}

Status Pools::destroy(Pool handle, Meter& meter) {
  PoolCount* pool = find_known(handle);
  if (pool == nullptr) {
    return driver::cuMemPoolDestroy(handle);
  }
  // No other thread may pass the handle to the driver once the pool has gone.
  {
    const Lock lock(pool->m_mutex);
    __atomic_store_n(&pool->m_handle, nullptr, __ATOMIC_RELEASE);
  }
  while (__atomic_load_n(&pool->m_trimmers, __ATOMIC_SEQ_CST) > 0) {
    sched_yield();
  }
  const Status status = driver::cuMemPoolDestroy(handle);
  {
    const Lock lock(pool->m_mutex);
    if (status != k_success) {
      __atomic_store_n(&pool->m_handle, handle, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&pool->m_destroyed, status == k_success, __ATOMIC_SEQ_CST);
  }
  pool->retire_if_finished(meter);
  return status;
}

void Pools::recount(Meter& meter, Ordinal trimmed) {
  if (first() == nullptr) {
    return;
  }
  const CaptureExemption exemption;
  for (PoolCount* pool = first(); pool != nullptr; pool = pool->m_next) {
    if (trimmed != k_no_device && pool->handle() != nullptr && pool->m_device == trimmed) {
      pool->trim();
      const Lock lock(pool->m_mutex);
      meter.add(pool->m_device, pool->measure());
    } else if (const TryLock lock(pool->m_mutex); lock) {  // else another thread is measuring it
      meter.add(pool->m_device, pool->measure());
    }
  }
}

}  // namespace gpuseat::shim
