#include "shim/graphs.hpp"

#include <algorithm>
#include <utility>

namespace gpuseat::shim {
namespace {

Bytes footprint_after(Bytes now, Bytes most, Bytes added) {
  return std::max(most, round_up(now + round_up(added, k_page_bytes), k_chunk_bytes));
}

}  // namespace

Graph capturing(Stream stream) {
  int state = 0;
  uint64_t id = 0;
  Graph graph = nullptr;
  const bool active = key_of(stream) > k_legacy_stream &&
                      driver::cuStreamGetCaptureInfo_v2(stream, &state, &id, &graph, nullptr,
                                                        nullptr) == k_success &&
                      state == k_capture_active;
  return active ? graph : nullptr;
}

Bytes Graphs::growth(Graph graph, Ordinal device, Bytes bytes) {
  const Lock lock(m_mutex);
  Footprint** known = m_footprints.find(key_of(graph));
  if (known == nullptr || !is_countable(device)) {
    return footprint_after(0, 0, bytes);
  }
  const Bytes most = (*known)->most[device];
  return footprint_after((*known)->now[device], most, bytes) - most;
}

void Graphs::record_allocation(Graph graph, Ordinal device, Bytes bytes, Address address,
                               Reservation& reservation) {
  const CaptureExemption exemption;
  const Lock lock(m_mutex);
  Footprint** known = is_countable(device) ? m_footprints.add(key_of(graph)) : nullptr;
  if (known == nullptr) {
    return;
  }
  if (*known == nullptr) {
    *known = static_cast<Footprint*>(std::calloc(1, sizeof(Footprint)));
    if (*known == nullptr) {
      m_footprints.erase(key_of(graph));
      return;
    }
    (*known)->handles = 1;
  }
  __atomic_store_n(&m_in_use, true, __ATOMIC_RELAXED);
  Footprint& footprint = **known;
  const Bytes most = footprint_after(footprint.now[device], footprint.most[device], bytes);
  m_devices[device].promised += most - std::exchange(footprint.most[device], most);
  footprint.now[device] += round_up(bytes, k_page_bytes);
  if (Block* block = m_blocks.add(address)) {
    *block = {&footprint, round_up(bytes, k_page_bytes), device};
  }
  reservation.settle(measure(device));
}

void Graphs::record_free(Graph graph, Address address) {
  const Lock lock(m_mutex);
  Footprint** known = m_footprints.find(key_of(graph));
  if (const Block* block = m_blocks.find(address);
      block != nullptr && known != nullptr && block->footprint == *known) {
    block->footprint->now[block->device] -= block->bytes;
    m_blocks.erase(address);
  }
}

void Graphs::record_capture(Graph graph, Stream stream) {
  const Lock lock(m_mutex);
  if (Footprint** known = m_footprints.find(key_of(graph))) {
    (*known)->captured_from = stream;
  }
}

Graph Graphs::find_abandoned() {
  const Lock lock(m_mutex);
  Graph abandoned = nullptr;
  m_footprints.for_each([&](uint64_t key, const Footprint* footprint) {
    if (footprint->captured_from != nullptr && key_of(capturing(footprint->captured_from)) != key) {
      abandoned = reinterpret_cast<Graph>(key);
    }
  });
  return abandoned;
}

void Graphs::record_instance(GraphExec instance, Graph graph) {
  const Lock lock(m_mutex);
  if (Footprint** known = m_footprints.find(key_of(graph))) {
    Footprint* footprint = *known;
    ++footprint->handles;
    if (Footprint** alias = m_footprints.add(key_of(instance))) {
      *alias = footprint;
    }
  }
}

void Graphs::forget(const Opaque* handle, Meter& meter) {
  const CaptureExemption exemption;
  const Lock lock(m_mutex);
  Footprint** known = m_footprints.find(key_of(handle));
  if (known == nullptr) {
    return;
  }
  Footprint* footprint = *known;
  m_footprints.erase(key_of(handle));
  if (--footprint->handles > 0) {
    return;
  }
  for (Ordinal device = 0; device < k_most_devices; ++device) {
    if (const Bytes most = footprint->most[device]; most != 0) {
      m_devices[device].promised -= most;
      m_devices[device].leftover += most;
      meter.add(device, measure(device));
    }
  }
  m_blocks.erase_if([&](uint64_t, const Block& block) { return block.footprint == footprint; });
  std::free(footprint);
}

int64_t Graphs::measure(Ordinal device) {
  uint64_t reserved = 0;
  driver::cuDeviceGetGraphMemAttribute(device, k_graph_reserved_now, &reserved);
  DeviceCount& count = m_devices[device];
  count.leftover = std::min(count.leftover, reserved);
  const Bytes needed = std::max(reserved, count.promised + count.leftover);
  return static_cast<int64_t>(needed - std::exchange(count.counted, needed));
}

void Graphs::recount(Meter& meter, Ordinal trimmed) {
  if (!in_use()) {
    return;
  }
  const CaptureExemption exemption;
  if (is_countable(trimmed)) {
    driver::cuDeviceGraphMemTrim(trimmed);  // it can wait, so no lock is held
  }
  const Lock lock(m_mutex);
  for (Ordinal device = 0; device < k_most_devices; ++device) {
    if (m_devices[device].counted != 0) {
      meter.add(device, measure(device));
    }
  }
}

}  // namespace gpuseat::shim
