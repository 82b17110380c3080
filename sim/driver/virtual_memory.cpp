// cuMemCreate and its relatives. Contents belong to the mapping, so they do not survive an unmap.
#include "driver/virtual_memory.hpp"

#include <sys/mman.h>

#include <bit>
#include <map>

namespace sim::driver {
namespace {

struct Physical {
  CUmemAllocationProp properties;
  CUdevice device;
  uint64_t bytes;
  int handles = 1;
  int mappings = 0;
};

struct Mapping {
  uint64_t bytes;
  Physical* physical;
};

struct Reservation {
  uint64_t bytes;
};

auto& g_physical = immortal<Registry<Physical>>();
auto& g_mappings = immortal<std::map<CUdeviceptr, Mapping>>();
auto& g_reservations = immortal<std::map<CUdeviceptr, Reservation>>();

template <typename Ranges>
auto find_range(Ranges& ranges, CUdeviceptr address) {
  auto found = ranges.upper_bound(address);
  if (found == ranges.begin()) {
    return ranges.end();
  }
  --found;
  return address - found->first < found->second.bytes ? found : ranges.end();
}

bool any_mapped(CUdeviceptr start, uint64_t bytes) {
  const auto next = g_mappings.lower_bound(start);
  return find_range(g_mappings, start) != g_mappings.end() ||
         (next != g_mappings.end() && next->first < start + bytes);
}

// A range may cover several mappings, but only whole ones with no gap.
void require_mapped(CUdeviceptr start, uint64_t bytes) {
  uint64_t covered = 0;
  do {
    const auto found = g_mappings.find(start + covered);
    require(found != g_mappings.end());
    covered += found->second.bytes;
  } while (covered < bytes);
  require(covered == bytes);
}

void require_pages(uint64_t bytes) {
  require(bytes != 0 && bytes % k_page_bytes == 0);
  require(bytes <= k_largest_bytes, CUDA_ERROR_OUT_OF_MEMORY);
}

Physical& physical_of(CUmemGenericAllocationHandle handle) {
  Physical& physical = g_physical.get(reinterpret_cast<Physical*>(handle));
  require(physical.handles > 0);
  return physical;
}

void free_if_unused(Physical& physical) {
  if (physical.handles == 0 && physical.mappings == 0) {
    return_memory(physical.device, physical.bytes);
    g_physical.remove(&physical);
  }
}

}  // namespace

std::optional<MappedRange> find_mapping(CUdeviceptr address) {
  const auto found = find_range(g_mappings, address);
  if (found == g_mappings.end()) {
    return std::nullopt;
  }
  return MappedRange{found->first, found->second.bytes, found->second.physical->device};
}

SIM_ENTRY(10020, cuMemGetAllocationGranularity,
          (size_t * bytes, const CUmemAllocationProp* properties, int /*option*/)) {
  return call([&] {
    device_at(at(properties).location);
    at(bytes) = k_page_bytes;
  });
}

SIM_ENTRY(10020, cuMemCreate,
          (CUmemGenericAllocationHandle * handle, size_t bytes,
           const CUmemAllocationProp* properties, unsigned long long flags)) {
  return call([&] {
    require(handle != nullptr && flags == 0);
    require_pages(bytes);
    const CUdevice device = device_at(at(properties).location);
    take_memory(device, bytes);
    *handle = reinterpret_cast<uintptr_t>(g_physical.add(Physical{*properties, device, bytes}));
  });
}

SIM_ENTRY(10020, cuMemRelease, (CUmemGenericAllocationHandle handle)) {
  return call([&] {
    Physical& physical = physical_of(handle);
    wait_for_card("cuMemRelease", physical.device);
    --physical.handles;
    free_if_unused(physical);
  });
}

SIM_ENTRY(11000, cuMemRetainAllocationHandle,
          (CUmemGenericAllocationHandle * handle, void* address)) {
  return call([&] {
    const auto found = find_range(g_mappings, reinterpret_cast<CUdeviceptr>(address));
    require(found != g_mappings.end());
    at(handle) = reinterpret_cast<uintptr_t>(found->second.physical);
    ++found->second.physical->handles;
  });
}

SIM_ENTRY(10020, cuMemGetAllocationPropertiesFromHandle,
          (CUmemAllocationProp * properties, CUmemGenericAllocationHandle handle)) {
  return call([&] { at(properties) = physical_of(handle).properties; });
}

SIM_ENTRY(10020, cuMemAddressReserve,
          (CUdeviceptr * start, size_t bytes, size_t alignment, CUdeviceptr /*hint*/,
           unsigned long long flags)) {
  return call([&] {
    require(start != nullptr && flags == 0 && std::popcount(alignment) <= 1);
    require_pages(bytes);
    *start = map_pages(bytes, PROT_NONE, std::max(alignment, k_page_bytes));
    g_reservations[*start] = {bytes};
  });
}

SIM_ENTRY(10020, cuMemAddressFree, (CUdeviceptr start, size_t bytes)) {
  return call([&] {
    const auto found = g_reservations.find(start);
    require(found != g_reservations.end() && found->second.bytes == bytes);
    require(!any_mapped(start, bytes));
    g_reservations.erase(found);
    munmap(reinterpret_cast<void*>(start), bytes);
  });
}

SIM_ENTRY(10020, cuMemMap,
          (CUdeviceptr start, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
           unsigned long long flags)) {
  return call([&] {
    Physical& physical = physical_of(handle);
    require_pages(bytes);
    require(start % k_page_bytes == 0 && offset == 0 && flags == 0 && bytes <= physical.bytes);
    const auto home = find_range(g_reservations, start);
    require(home != g_reservations.end() && start + bytes <= home->first + home->second.bytes);
    require(!any_mapped(start, bytes));
    wait_for_card("cuMemMap", physical.device);
    g_mappings[start] = {bytes, &physical};
    ++physical.mappings;
  });
}

SIM_ENTRY(10020, cuMemSetAccess, (CUdeviceptr start, size_t bytes, const void* access, size_t)) {
  return call([&] {
    require(access != nullptr);
    require_mapped(start, bytes);
    require(mprotect(reinterpret_cast<void*>(start), bytes, PROT_READ | PROT_WRITE) == 0,
            CUDA_ERROR_OUT_OF_MEMORY);
  });
}

SIM_ENTRY(10020, cuMemUnmap, (CUdeviceptr start, size_t bytes)) {
  return call([&] {
    require_mapped(start, bytes);
    auto mapping = g_mappings.find(start);
    wait_for_card("cuMemUnmap", mapping->second.physical->device);
    while (mapping != g_mappings.end() && mapping->first < start + bytes) {
      --mapping->second.physical->mappings;
      free_if_unused(*mapping->second.physical);
      mapping = g_mappings.erase(mapping);
    }
    madvise(reinterpret_cast<void*>(start), bytes, MADV_DONTNEED);
    mprotect(reinterpret_cast<void*>(start), bytes, PROT_NONE);
  });
}

}  // namespace sim::driver
