#include "driver/heap.hpp"

#include <sys/mman.h>

#include <bit>
#include <set>

namespace sim::driver {

// One shared page, or the pages of one large allocation, which is its only slot.
struct Region {
  Heap* heap;
  CUdeviceptr start;
  uint64_t bytes;
  uint64_t slot_bytes;
  std::vector<uint64_t> requested{};  // By slot; 0 when free.
  std::vector<uint32_t> free_slots{};
  size_t position = 0;  // In the heap's list of unfilled pages.

  bool is_shared() const { return slot_bytes < bytes; }
  size_t live_count() const { return requested.size() - free_slots.size(); }
  bool is_full() const { return live_count() * slot_bytes == bytes; }
};

namespace {

constexpr uint64_t k_smallest_slot_bytes = 512;
constexpr size_t k_max_spare_pages = 64;

auto& g_region_of_page = immortal<std::unordered_map<uint64_t, Region*>>();
// Kept mapped, so that allocating and freeing in a loop makes no system call.
auto& g_spare_pages = immortal<std::vector<CUdeviceptr>>();

CUdeviceptr get_pages(uint64_t bytes) {
  if (bytes != k_page_bytes || g_spare_pages.empty()) {
    return map_pages(bytes, PROT_READ | PROT_WRITE);
  }
  const CUdeviceptr page = g_spare_pages.back();
  g_spare_pages.pop_back();
  return page;
}

void put_pages(CUdeviceptr start, uint64_t bytes) {
  if (bytes == k_page_bytes && g_spare_pages.size() < k_max_spare_pages) {
    g_spare_pages.push_back(start);
  } else {
    munmap(reinterpret_cast<void*>(start), bytes);
  }
}

}  // namespace

CUdeviceptr map_pages(uint64_t bytes, int protection, uint64_t alignment) {
  void* memory = mmap(nullptr, bytes + alignment, protection,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(memory != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  const auto mapped = reinterpret_cast<uintptr_t>(memory);
  const uint64_t start = round_up(mapped, alignment);
  munmap(memory, start - mapped);
  munmap(reinterpret_cast<void*>(start + bytes), mapped + alignment - start);
  // Otherwise each small write would cost the host 2 MiB, and a crash would dump the whole card.
  madvise(reinterpret_cast<void*>(start), bytes, MADV_NOHUGEPAGE);
  madvise(reinterpret_cast<void*>(start), bytes, MADV_DONTDUMP);
  return start;
}

CUdeviceptr Heap::allocate(uint64_t bytes) {
  require(bytes != 0);
  require(bytes <= k_largest_bytes, CUDA_ERROR_OUT_OF_MEMORY);
  if (bytes > k_page_bytes / 2) {
    const uint64_t whole = round_up(bytes, k_page_bytes);
    Region& region = add_region(whole, whole);
    region.requested.push_back(bytes);
    return region.start;
  }
  const uint64_t slot_bytes = std::bit_ceil(std::max(bytes, k_smallest_slot_bytes));
  std::vector<Region*>& pages = unfilled(slot_bytes);
  if (pages.empty()) {
    pages.push_back(&add_region(k_page_bytes, slot_bytes));
  }
  Region& page = *pages.back();
  size_t slot = page.requested.size();
  if (page.free_slots.empty()) {
    page.requested.push_back(bytes);
  } else {
    slot = page.free_slots.back();
    page.free_slots.pop_back();
    page.requested[slot] = bytes;
  }
  if (page.is_full()) {
    pages.pop_back();
  }
  return page.start + slot * slot_bytes;
}

void Heap::release(CUdeviceptr address) {
  Region& region = *g_region_of_page.at(address / k_page_bytes);
  if (region.live_count() == 1) {
    remove_region(region);
    return;
  }
  if (region.is_full()) {
    region.position = unfilled(region.slot_bytes).size();
    unfilled(region.slot_bytes).push_back(&region);
  }
  const auto slot = static_cast<uint32_t>((address - region.start) / region.slot_bytes);
  region.requested[slot] = 0;
  region.free_slots.push_back(slot);
}

void Heap::release_all() {
  std::set<Region*> own;
  for (const auto& [page, region] : g_region_of_page) {
    if (region->heap == this) {
      own.insert(region);
    }
  }
  for (Region* region : own) {
    remove_region(*region);
  }
}

CUdevice Heap::payer() const {
  return m_use == Use::plain || m_use == Use::managed || m_use == Use::array ? m_device : k_host;
}

Region& Heap::add_region(uint64_t bytes, uint64_t slot_bytes) {
  const CUdeviceptr start = get_pages(bytes);
  try {
    take_memory(payer(), bytes);
  } catch (CUresult) {
    put_pages(start, bytes);
    throw;
  }
  auto* region = new Region{this, start, bytes, slot_bytes};
  for (uint64_t offset = 0; offset < bytes; offset += k_page_bytes) {
    g_region_of_page[(start + offset) / k_page_bytes] = region;
  }
  m_footprint_bytes += bytes;
  return *region;
}

void Heap::remove_region(Region& region) {
  if (region.is_shared() && !region.is_full()) {
    unlist(region);
  }
  for (uint64_t offset = 0; offset < region.bytes; offset += k_page_bytes) {
    g_region_of_page.erase((region.start + offset) / k_page_bytes);
  }
  put_pages(region.start, region.bytes);
  return_memory(payer(), region.bytes);
  m_footprint_bytes -= region.bytes;
  delete &region;
}

std::vector<Region*>& Heap::unfilled(uint64_t slot_bytes) {
  return m_unfilled[std::countr_zero(slot_bytes)];
}

void Heap::unlist(Region& region) {
  std::vector<Region*>& pages = unfilled(region.slot_bytes);
  pages[region.position] = pages.back();
  pages[region.position]->position = region.position;
  pages.pop_back();
}

std::optional<Allocation> find_allocation(CUdeviceptr address) {
  const auto found = g_region_of_page.find(address / k_page_bytes);
  if (found == g_region_of_page.end()) {
    return std::nullopt;
  }
  const Region& region = *found->second;
  const size_t slot = (address - region.start) / region.slot_bytes;
  const CUdeviceptr start = region.start + slot * region.slot_bytes;
  if (slot >= region.requested.size() || address - start >= region.requested[slot]) {
    return std::nullopt;
  }
  return Allocation{region.heap, start, region.requested[slot]};
}

Allocation allocation_at(CUdeviceptr address) {
  const std::optional<Allocation> allocation = find_allocation(address);
  if (!allocation || allocation->start != address) {
    throw CUDA_ERROR_INVALID_VALUE;
  }
  return *allocation;
}

}  // namespace sim::driver
