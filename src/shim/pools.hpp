#pragma once

#include "shim/meter.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

struct PoolState {
  Pool handle;  // null once it is destroyed; its memory stays until its last allocation goes
  Ordinal device;
  Bytes counted;
  size_t references;  // one for the handle, and one for each allocation
};

// Stream-ordered pools. They keep what is freed, so each counts for what it has reserved.
class Pools {
public:
  // `device` may be k_no_device, for a pool of host memory.
  PoolState* add(Pool handle, Ordinal device);

  // Null for a pool that was imported, or whose device cannot be told.
  PoolState* find(Pool handle);

  void record_allocation(PoolState& pool, Reservation& reservation);
  static void drop_reference(PoolState& pool, Meter& meter);

  Status destroy(Pool handle, Meter& meter);

  // Catches up with what the driver has given back, after asking it to where `trimmed` is a device.
  void recount(Meter& meter, Ordinal trimmed = k_no_device);

private:
  static int64_t measure(PoolState& pool);

  Mutex m_mutex;
  Table<PoolState*> m_pools;
  PoolState* m_first_default = nullptr;  // cannot be destroyed, so it is read without the lock
  bool m_in_use = false;
};

}  // namespace gpuseat::shim
