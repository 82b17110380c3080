#include "shim/physical_memory.hpp"

namespace gpuseat::shim {

// If a table cannot grow, the reference is never dropped, which errs on the safe side.
void PhysicalMemory::add_handle(PhysicalHandle handle, Block* block) {
  ++block->references;
  if (Handle* known = m_handles.add(handle)) {
    *known = {block, known->references + 1};
  }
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
    *block = {bytes, device, 0};
    add_handle(handle, block);
  }
}

Status PhysicalMemory::release(PhysicalHandle handle, Meter& meter) {
  const Lock lock(m_mutex);
  const Status status = driver::cuMemRelease(handle);
  if (Handle* known = m_handles.find(handle); status == k_success && known != nullptr) {
    drop(known->block, meter);
    if (--known->references == 0) {
      m_handles.erase(handle);
    }
  }
  return status;
}

Status PhysicalMemory::retain(PhysicalHandle* handle, void* address) {
  const Lock lock(m_mutex);
  const Status status = driver::cuMemRetainAllocationHandle(handle, address);
  if (status != k_success) {
    return status;
  }
  const Handle* known = m_handles.find(*handle);
  Block* block = known != nullptr ? known->block : nullptr;
  if (block == nullptr) {
    m_mappings.for_each([&](Address start, const Mapping& mapping) {
      block = key_of(address) - start < mapping.size ? mapping.block : block;
    });
  }
  if (block != nullptr) {
    add_handle(*handle, block);
  }
  return status;
}

Status PhysicalMemory::map(Address address, size_t size, size_t offset, PhysicalHandle handle,
                           Flags64 flags) {
  const Lock lock(m_mutex);
  const Status status = driver::cuMemMap(address, size, offset, handle, flags);
  if (status != k_success) {
    return status;
  }
  const Handle* known = m_handles.find(handle);
  Block* block = known != nullptr ? known->block : nullptr;
  if (block != nullptr) {
    ++block->references;
  }
  if (Mapping* mapping = m_mappings.add(address)) {
    *mapping = {block, size};
  }
  return status;
}

Status PhysicalMemory::unmap(Address address, size_t size, Meter& meter) {
  const Lock lock(m_mutex);
  const Status status = driver::cuMemUnmap(address, size);
  if (status != k_success) {
    return status;
  }
  // One call may cover many mappings. They are usually adjacent, which spares a search.
  Address next = address;
  while (const Mapping* mapping = next - address < size ? m_mappings.find(next) : nullptr) {
    const Mapping ended = *mapping;
    m_mappings.erase(next);
    drop(ended.block, meter);
    next += ended.size;
  }
  if (next - address < size) {
    m_mappings.erase_if([&](Address start, const Mapping& mapping) {
      const bool covered = start - address < size;
      drop(covered ? mapping.block : nullptr, meter);
      return covered;
    });
  }
  return status;
}

}  // namespace gpuseat::shim
