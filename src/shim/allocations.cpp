#include "shim/allocations.hpp"

namespace gpuseat::shim {
namespace {

void uncount(const Allocation& allocation, Meter& meter) {
  meter.add(allocation.device, -static_cast<int64_t>(allocation.bytes));
}

}  // namespace

// If a table cannot grow, the memory stays counted for good, which errs on the safe side.
void Allocations::add(uint64_t address, const Allocation& allocation) {
  Shard& shard = shard_of(address);
  const Lock lock(shard.mutex);
  if (Allocation* place = shard.by_address.add(address)) {
    *place = allocation;
  }
}

Allocations::Taken Allocations::take(uint64_t address) {
  Shard& shard = shard_of(address);
  const Lock lock(shard.mutex);
  const Allocation* allocation = shard.by_address.find(address);
  if (allocation == nullptr) {
    return {.shares_page = shard.by_page.find(page_of(address)) != nullptr};
  }
  const Taken taken{.allocation = *allocation};
  shard.by_address.erase(address);
  return taken;
}

Bytes Allocations::join_page(uint64_t address, const Allocation& allocation, Meter& meter) {
  Shard& shard = shard_of(address);
  const Lock lock(shard.mutex);
  Page* page = shard.by_page.add(page_of(address));
  if (page == nullptr) {
    return allocation.bytes;
  }
  if (page->users++ > 0) {
    if (page->allocation.context == allocation.context) {
      return 0;
    }
    // The driver has freed the page and given it to another context, and the thread that freed it
    // has yet to call leave_page().
    uncount(page->allocation, meter);
  }
  page->allocation = allocation;
  return allocation.bytes;
}

void Allocations::leave_page(uint64_t address, Meter& meter) {
  Shard& shard = shard_of(address);
  const Lock lock(shard.mutex);
  if (Page* page = shard.by_page.find(page_of(address)); page != nullptr && --page->users == 0) {
    uncount(page->allocation, meter);
    shard.by_page.erase(page_of(address));
  }
}

void Allocations::release_context(Context context, Meter& meter) {
  const auto release = [&](uint64_t, const Allocation& allocation) {
    if (allocation.pool != nullptr || allocation.context != context) {
      return false;
    }
    uncount(allocation, meter);
    return true;
  };
  for (Shard& shard : m_shards) {
    const Lock lock(shard.mutex);
    shard.by_address.erase_if(release);
    shard.by_page.erase_if(
        [&](uint64_t key, const Page& page) { return release(key, page.allocation); });
  }
}

}  // namespace gpuseat::shim
