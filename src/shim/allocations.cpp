#include "shim/allocations.hpp"

namespace gpuseat::shim {

Bytes Allocations::add(uint64_t address, const Allocation& allocation, bool shares_page) {
  Shard& shard = shard_of(address);
  const Lock lock(shard.mutex);
  Counted* counted =
      shares_page ? shard.by_page.add(page_of(address)) : shard.by_address.add(address);
  if (counted == nullptr) {
    return allocation.bytes;  // it stays counted for good, which errs on the safe side
  }
  if (counted->users++ > 0 && shares_page) {
    return 0;
  }
  *counted = {allocation, 1};
  return allocation.bytes;
}

Allocations::Taken Allocations::take(uint64_t address) {
  Shard& shard = shard_of(address);
  const Lock lock(shard.mutex);
  Counted* counted = shard.by_address.find(address);
  const bool shares_page = counted == nullptr;
  if (shares_page) {
    counted = shard.by_page.find(page_of(address));
  }
  if (counted == nullptr) {
    return {};
  }
  Taken taken{true, shares_page, counted->allocation, 0};
  if (--counted->users == 0) {
    taken.freed = taken.allocation.bytes;
    if (shares_page) {
      shard.by_page.erase(page_of(address));
    } else {
      shard.by_address.erase(address);
    }
  }
  return taken;
}

void Allocations::release_context(Context context, Meter& meter) {
  const auto release = [&](uint64_t, const Counted& counted) {
    const Allocation& allocation = counted.allocation;
    if (allocation.pool != nullptr || allocation.context != context) {
      return false;
    }
    meter.add(allocation.device, -static_cast<int64_t>(allocation.bytes));
    return true;
  };
  for (Shard& shard : m_shards) {
    const Lock lock(shard.mutex);
    shard.by_address.erase_if(release);
    shard.by_page.erase_if(release);
  }
}

}  // namespace gpuseat::shim
