#pragma once

#include "shim/meter.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

struct PoolState {
  Pool handle;  // null once it is destroyed; its memory stays until its last allocation goes
  Ordinal device;
  Bytes counted;
  size_t allocations;
};

// Stream-ordered pools. They keep what is freed, so each counts for what it has reserved.
class Pools {
public:
  // `device` may be k_no_device, for a pool of host memory.
  PoolState* add(Pool handle, Ordinal device);

  // Null for a pool that was imported, or whose device cannot be told.
  PoolState* find(Pool handle);

  void record_allocation(PoolState& pool, Reservation& reservation);
  void record_free(PoolState& pool, Meter& meter);

  Status destroy(Pool handle, Meter& meter);

  // Catches up with what the driver has given back, after asking it to where `trimmed` is a device.
  void recount(Meter& meter, Ordinal trimmed = k_no_device);

private:
  static int64_t measure(PoolState& pool);
  static void drop_if_finished(PoolState& pool, Meter& meter);

  Mutex m_mutex;
  Table<PoolState*> m_pools;
  bool m_in_use = false;
};

}  // namespace gpuseat::shim
