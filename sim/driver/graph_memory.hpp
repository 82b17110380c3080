// Memory that graphs allocate. It has an address from the moment its node exists, but takes room
// on the card only when the graph is uploaded or launched, and keeps that room until a trim.
#pragma once

#include "driver/heap.hpp"

namespace sim::driver {

// Lives while a graph refers to it, or while it is allocated.
class GraphAllocation : public std::enable_shared_from_this<GraphAllocation> {
public:
  GraphAllocation(CUdevice device, uint64_t bytes);
  GraphAllocation(const GraphAllocation&) = delete;
  GraphAllocation& operator=(const GraphAllocation&) = delete;
  ~GraphAllocation();

  // Its room must have been reserved.
  void allocate();
  void free();

  bool is_allocated() const { return m_self != nullptr; }
  CUdevice device() const { return m_device; }
  CUdeviceptr address() const { return m_address; }
  uint64_t footprint_bytes() const { return round_up(m_bytes, k_page_bytes); }

private:
  CUdevice m_device;
  uint64_t m_bytes;
  CUdeviceptr m_address;
  std::shared_ptr<GraphAllocation> m_self;
};

std::shared_ptr<GraphAllocation> graph_allocation_at(CUdeviceptr address);
// Makes room for `bytes` more than is allocated now.
void reserve_graph_memory(CUdevice device, uint64_t bytes);

}  // namespace sim::driver
