#pragma once

#include <optional>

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

  // What take() found at an address.
  struct Taken {
    std::optional<Allocation> allocation;  // removed, and to be added again if the free fails
    bool shares_page;                      // nothing is removed until leave_page()
  };

  void add(uint64_t address, const Allocation& allocation);

  // Comes before the driver's free, after which another thread may be given the address.
  Taken take(uint64_t address);

  // Adds a small allocation, and returns the bytes that this adds to the process's use.
  Bytes join_page(uint64_t address, const Allocation& allocation, Meter& meter);

  // Comes after the driver's free, so that the page counts for as long as the driver keeps it.
  void leave_page(uint64_t address, Meter& meter);

  void release_context(Context context, Meter& meter);

private:
  struct Page {
    Allocation allocation;
    uint32_t users;
  };

  struct alignas(64) Shard {
    Mutex mutex;
    Table<Allocation> by_address;
    Table<Page> by_page;
  };

  static constexpr size_t k_shards = 61;
  static uint64_t page_of(uint64_t address) { return address / k_page_bytes + 1; }
  Shard& shard_of(uint64_t address) { return m_shards[page_of(address) % k_shards]; }

  Shard m_shards[k_shards];
};

}  // namespace gpuseat::shim
