#pragma once

#include "shim/meter.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

// Counts memory from cuMemCreate, which the driver frees once it is both released and unmapped.
// The driver's calls can wait for a card, so no lock is held across them. A handle or a mapping
// leaves its table before the call that ends it, after which another thread may be given the same
// number, and comes back if that call fails.
class PhysicalMemory {
public:
  void record(PhysicalHandle handle, Ordinal device, Bytes bytes);
  Status release(PhysicalHandle handle, Meter& meter);
  Status retain(PhysicalHandle* handle, void* address);
  Status map(Address address, size_t size, size_t offset, PhysicalHandle handle, Flags64 flags,
             Meter& meter);
  Status unmap(Address address, size_t size, Meter& meter);

private:
  struct Block {
    Bytes bytes;
    Ordinal device;
    int references;  // handles and mappings
  };

  struct Handle {
    Block* block;
    int references;
  };

  struct Mapping {
    Block* block;  // null for memory that is not counted
    Address start;
    Bytes size;
    Mapping* next_taken;
  };

  // These are called under the lock. A table takes over the caller's reference to the block.
  bool add_handle(PhysicalHandle handle, Block* block);
  void add_mapping(Mapping* mapping);
  Mapping* take_mappings(Address address, size_t size);
  static void drop(Block* block, Meter& meter);

  Mutex m_mutex;
  Table<Handle> m_handles;
  Table<Mapping*> m_mappings;
};

}  // namespace gpuseat::shim
