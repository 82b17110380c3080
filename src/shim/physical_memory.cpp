#include "shim/physical_memory.hpp"

#include <utility>

namespace gpuseat::shim {

// If a table cannot grow, the reference is never dropped, which errs on the safe side.
bool PhysicalMemory::add_handle(PhysicalHandle handle, Block* block) {
  if (Handle* known = m_handles.add(handle)) {
    *known = {block, known->references + 1};
    return true;
  }
  return false;
}

void PhysicalMemory::drop(Block* block, Meter& meter) {
  if (block != nullptr && --block->references == 0) {
    meter.add(block->device, -static_cast<int64_t>(block->bytes));
    std::free(block);
  }
}

void PhysicalMemory::record(PhysicalHandle handle, Ordinal device, Bytes bytes) {
  const Lock lock(m_mutex);
  if (auto* block = static_cast<Block*>(std::malloc(sizeof(Block)))) {
    *block = {bytes, device, 1};
    if (!add_handle(handle, block)) {
      std::free(block);
    }
  }
}

Status PhysicalMemory::release(PhysicalHandle handle, Meter& meter) {
  Block* block = nullptr;
  if (const Lock lock(m_mutex); Handle* known = m_handles.find(handle)) {
    block = known->block;
    if (--known->references == 0) {
      m_handles.erase(handle);
    }
  }
  const Status status = driver::cuMemRelease(handle);
  const Lock lock(m_mutex);
  if (status == k_success) {
    drop(block, meter);
  } else if (block != nullptr) {
    add_handle(handle, block);
  }
  return status;
}

Status PhysicalMemory::retain(PhysicalHandle* handle, void* address) {
  const Status status = driver::cuMemRetainAllocationHandle(handle, address);
  if (status != k_success) {
    return status;
  }
  const Lock lock(m_mutex);
  const Handle* known = m_handles.find(*handle);
  Block* block = known != nullptr ? known->block : nullptr;
  if (block == nullptr) {
    m_mappings.for_each([&](Address start, const Mapping* mapping) {
      if (key_of(address) - start < mapping->size) {
        block = mapping->block;
      }
    });
  }
  if (block != nullptr) {
    ++block->references;
    add_handle(*handle, block);
  }
  return status;
}

void PhysicalMemory::add_mapping(Mapping* mapping) {
  if (Mapping** place = m_mappings.add(mapping->start)) {
    *place = mapping;
  } else {
    std::free(mapping);
  }
}

Status PhysicalMemory::map(Address address, size_t size, size_t offset, PhysicalHandle handle,
                           Flags64 flags, Meter& meter) {
  Block* block = nullptr;
  if (const Lock lock(m_mutex); const Handle* known = m_handles.find(handle)) {
    block = known->block;
    ++block->references;
  }
  const Status status = driver::cuMemMap(address, size, offset, handle, flags);
  const Lock lock(m_mutex);
  if (status != k_success) {
    drop(block, meter);
  } else if (auto* mapping = static_cast<Mapping*>(std::malloc(sizeof(Mapping)))) {
    *mapping = {block, address, size, nullptr};
    add_mapping(mapping);
  }
  return status;
}

// One call may cover many mappings. They are usually adjacent, which spares a search.
PhysicalMemory::Mapping* PhysicalMemory::take_mappings(Address address, size_t size) {
  Mapping* taken = nullptr;
  const auto take = [&](Mapping* mapping) { mapping->next_taken = std::exchange(taken, mapping); };
  Address next = address;
  while (next - address < size) {
    Mapping** mapping = m_mappings.find(next);
    if (mapping == nullptr) {
      break;
    }
    take(*mapping);
    m_mappings.erase(next);
    next += taken->size;
  }
  if (next - address < size) {
    m_mappings.erase_if([&](Address start, Mapping* mapping) {
      const bool covered = start - address < size;
      if (covered) {
        take(mapping);
      }
      return covered;
    });
  }
  return taken;
}

Status PhysicalMemory::unmap(Address address, size_t size, Meter& meter) {
  Mapping* taken = nullptr;
  {
    const Lock lock(m_mutex);
    taken = take_mappings(address, size);
  }
  const Status status = driver::cuMemUnmap(address, size);
  const Lock lock(m_mutex);
  while (taken != nullptr) {
    Mapping* mapping = std::exchange(taken, taken->next_taken);
    if (status == k_success) {
      drop(mapping->block, meter);
      std::free(mapping);
    } else {
      add_mapping(mapping);
    }
  }
  return status;
}

}  // namespace gpuseat::shim
