#pragma once

#include "shim/meter.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

class PoolCount;

// One live allocation.
struct Allocation {
  Bytes bytes;      // what it counts for, or what it takes of its pool
  Context context;  // destroying this frees it; null in a pool
  PoolCount* pool;  // a pool is counted as a whole
  Ordinal device;
};

// The live allocations, by address or handle. The driver packs small ones into shared pages, so
// for those the page is what counts, from its first allocation to its last.
class Allocations {
public:
  static constexpr Bytes k_largest_sharing_a_page = 1 << 20;

  // What take() removed, so that it can be put back if the free fails.
  struct Taken {
    bool found;
    bool shares_page;
    Allocation allocation;
    Bytes freed;
  };

  // Returns the bytes that this adds to the process's use.
  Bytes add(uint64_t address, const Allocation& allocation, bool shares_page);

  // Comes before the driver's free, after which another thread may be given the address.
  Taken take(uint64_t address);

  void release_context(Context context, Meter& meter);

private:
  struct Counted {
    Allocation allocation;
    uint32_t users;
  };

  struct alignas(64) Shard {
    Mutex mutex;
    Table<Counted> by_address;
    Table<Counted> by_page;
  };

  static constexpr size_t k_shards = 61;
  static uint64_t page_of(uint64_t address) { return address / k_page_bytes + 1; }
  Shard& shard_of(uint64_t address) { return m_shards[page_of(address) % k_shards]; }

  Shard m_shards[k_shards];
};

}  // namespace gpuseat::shim
