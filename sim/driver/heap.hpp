// Device addresses. Memory comes in aligned 2 MiB pages, which allocations of up to 1 MiB share
// with others of their size class. It is backed by host memory that costs nothing until written.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "driver/device.hpp"

namespace sim::driver {

constexpr uint64_t k_page_bytes = 2 * k_mib;
// Larger than any card, and small enough that sums and roundings cannot overflow.
constexpr uint64_t k_largest_bytes = uint64_t{1} << 44;

constexpr uint64_t round_up(uint64_t bytes, uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

// Address space, aligned to a page or more.
CUdeviceptr map_pages(uint64_t bytes, int protection, uint64_t alignment = k_page_bytes);

enum class Use { plain, managed, array, sparse_array, host, pool, graph };

struct Region;

class Heap {
public:
  // `owner` is the context or the pool. Pools and graphs pay for their memory themselves.
  Heap(Use use, CUdevice device, void* owner) : m_use(use), m_device(device), m_owner(owner) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  CUdeviceptr allocate(uint64_t bytes);
  // `address` is the start of one of this heap's allocations.
  void release(CUdeviceptr address);
  void release_all();

  Use use() const { return m_use; }
  CUdevice device() const { return m_device; }
  void* owner() const { return m_owner; }
  // The size of the pages in use.
  uint64_t footprint_bytes() const { return m_footprint_bytes; }

private:
  CUdevice payer() const;
  Region& add_region(uint64_t bytes, uint64_t slot_bytes);
  void remove_region(Region& region);
  std::vector<Region*>& unfilled(uint64_t slot_bytes);
  void unlist(Region& region);

  Use m_use;
  CUdevice m_device;
  void* m_owner;
  uint64_t m_footprint_bytes = 0;
  std::array<std::vector<Region*>, 21> m_unfilled;  // By the logarithm of the slot size.
};

struct Allocation {
  Heap* heap;
  CUdeviceptr start;
  uint64_t bytes;
};

// The allocation that contains an address.
std::optional<Allocation> find_allocation(CUdeviceptr address);
// The one that starts there, or a failure.
Allocation allocation_at(CUdeviceptr address);

}  // namespace sim::driver
