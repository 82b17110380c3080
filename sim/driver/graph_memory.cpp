#include "driver/graph_memory.hpp"

#include "driver/reserve.hpp"

namespace sim::driver {
namespace {

struct GraphMemory {
  explicit GraphMemory(CUdevice device) : heap(Use::graph, device, nullptr) {}

  Heap heap;
  Reserve reserve;
  Gauge used;  // What graphs have needed since the last trim.
  uint64_t allocated_bytes = 0;
};

auto& g_graph_memory = immortal<std::unordered_map<CUdevice, GraphMemory>>();
auto& g_graph_allocations = immortal<std::unordered_map<CUdeviceptr, GraphAllocation*>>();

GraphMemory& graph_memory(CUdevice device) {
  machine_index(device);
  return g_graph_memory.try_emplace(device, device).first->second;
}

uint64_t& graph_attribute(CUdevice device, int attribute) {
  GraphMemory& memory = graph_memory(device);
  switch (attribute) {
    case CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT:
      return memory.used.now;
    case CU_GRAPH_MEM_ATTR_USED_MEM_HIGH:
      return memory.used.high;
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT:
      return memory.reserve.bytes().now;
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH:
      return memory.reserve.bytes().high;
    default:
      throw CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

GraphAllocation::GraphAllocation(CUdevice device, uint64_t bytes)
    : m_device(device), m_bytes(bytes), m_address(graph_memory(device).heap.allocate(bytes)) {
  g_graph_allocations[m_address] = this;
}

GraphAllocation::~GraphAllocation() {
  g_graph_allocations.erase(m_address);
  g_graph_memory.find(m_device)->second.heap.release(m_address);
}

void GraphAllocation::allocate() {
  m_self = shared_from_this();
  graph_memory(m_device).allocated_bytes += footprint_bytes();
}

void GraphAllocation::free() {
  require(is_allocated());
  graph_memory(m_device).allocated_bytes -= footprint_bytes();
  m_self.reset();
}

std::shared_ptr<GraphAllocation> graph_allocation_at(CUdeviceptr address) {
  const auto found = g_graph_allocations.find(address);
  require(found != g_graph_allocations.end());
  return found->second->shared_from_this();
}

void reserve_graph_memory(CUdevice device, uint64_t bytes) {
  GraphMemory& memory = graph_memory(device);
  memory.reserve.grow_to(device, memory.allocated_bytes + bytes);
  memory.used.set(std::max(memory.used.now, memory.allocated_bytes + bytes));
}

SIM_ENTRY(11040, cuDeviceGraphMemTrim, (CUdevice device)) {
  return call([&] {
    GraphMemory& memory = graph_memory(device);
    wait_for_card("cuDeviceGraphMemTrim", device);
    memory.reserve.shrink_to(device, memory.allocated_bytes);
    memory.used.set(memory.allocated_bytes);
  });
}

SIM_ENTRY(11040, cuDeviceGetGraphMemAttribute, (CUdevice device, int attribute, void* value)) {
  return call([&] { at(static_cast<uint64_t*>(value)) = graph_attribute(device, attribute); });
}

SIM_ENTRY(11040, cuDeviceSetGraphMemAttribute, (CUdevice device, int attribute, void* value)) {
  return call([&] {
    require(attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
            attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
    require(at(static_cast<uint64_t*>(value)) == 0);
    graph_attribute(device, attribute) = 0;
  });
}

}  // namespace sim::driver
