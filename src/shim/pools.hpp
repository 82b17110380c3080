#pragma once

#include "shim/meter.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

// The count of one stream-ordered pool. A pool keeps what is freed, so it counts for all that it
// has reserved.
// Its lock is held across queries and stream-ordered allocations, which wait for no card.
class PoolCount {
public:
  Ordinal device() const { return m_device; }

  // An allocation is part of the pool from before the driver is asked until after it is freed.
  // Returns what it takes of the pool, which the other calls are then given.
  Bytes start_allocation(Bytes bytes);
  void end_allocation(Bytes taken, Meter& meter);

  // Comes after the driver has granted an allocation, and settles for what the pool has grown by.
  void record_grant(Bytes taken, Reservation& reservation);

  // Comes before the driver's free, and is taken back with a negative size if that fails.
  void record_free(int64_t taken) { __atomic_sub_fetch(&m_granted, taken, __ATOMIC_SEQ_CST); }

  // Lets one allocation rely on memory that the pool already has. While this lives, no other
  // starts, and the pool's count is not lowered.
  class Reuse {
  public:
    explicit Reuse(PoolCount& pool);
    ~Reuse();
    Reuse(const Reuse&) = delete;
    Reuse& operator=(const Reuse&) = delete;

    // By how much the allocations exceed the most that the pool has granted at its present size.
    Bytes shortfall() const;
    int64_t measure_growth() const { return m_pool.measure(); }
    void record_grant(Bytes taken) const { m_pool.note_grant(taken); }

  private:
    PoolCount& m_pool;
    Lock m_lock;
  };

private:
  friend class Pools;

  Pool handle() const { return __atomic_load_n(&m_handle, __ATOMIC_ACQUIRE); }
  Bytes allocated() const { return __atomic_load_n(&m_allocated, __ATOMIC_SEQ_CST); }
  // These two are called under the lock.
  int64_t measure();
  void note_grant(Bytes taken);

  void trim();
  void retire_if_finished(Meter& meter);

  Mutex m_mutex;
  // Null once it is destroyed. Its memory stays until its last allocation goes.
  Pool m_handle = nullptr;
  Ordinal m_device = k_no_device;
  Bytes m_counted = 0;
  Bytes m_allocated = 0;     // with those that the driver is granting or freeing just now
  Bytes m_granted = 0;       // without them
  Bytes m_most_granted = 0;  // at its present size
  bool m_being_reused = false;
  int m_trimmers = 0;
  bool m_destroyed = false;
  bool m_vacant = true;
  PoolCount* m_next = nullptr;
};

// The process's pools, in a list that only grows, so that it is read without a lock.
class Pools {
public:
  // `device` may be k_no_device, for a pool of host memory.
  PoolCount* add(Pool handle, Ordinal device);

  // Null for a pool that was imported, or whose device cannot be told.
  PoolCount* find(Pool handle);

  Status destroy(Pool handle, Meter& meter);

  // Catches up with what the driver has given back, after asking it to where `trimmed` is a device.
  void recount(Meter& meter, Ordinal trimmed = k_no_device);

private:
  PoolCount* first() const { return __atomic_load_n(&m_first, __ATOMIC_ACQUIRE); }
  PoolCount* find_known(Pool handle) const;

  Mutex m_adding;
  PoolCount* m_first = nullptr;
};

}  // namespace gpuseat::shim
