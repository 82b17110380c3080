#pragma once

#include "shim/meter.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

// Memory from cuMemCreate, which the driver frees once it is both released and unmapped.
// Each call holds the lock across the driver's, so a handle or address is never seen reused.
class PhysicalMemory {
public:
  void record(PhysicalHandle handle, Ordinal device, Bytes bytes);
  Status release(PhysicalHandle handle, Meter& meter);
  Status retain(PhysicalHandle* handle, void* address);
  Status map(Address address, size_t size, size_t offset, PhysicalHandle handle, Flags64 flags);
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
    Bytes size;
  };

  void add_handle(PhysicalHandle handle, Block* block);
  static void drop(Block* block, Meter& meter);

  Mutex m_mutex;
  Table<Handle> m_handles;
  Table<Mapping> m_mappings;
};

}  // namespace gpuseat::shim
