#pragma once

#include <algorithm>

#include "driver/heap.hpp"

namespace sim::driver {

// A number and its high-water mark.
struct Gauge {
  uint64_t now = 0;
  uint64_t high = 0;

  void set(uint64_t value) {
    now = value;
    high = std::max(high, value);
  }
};

// Memory that a pool, or a device's graphs, hold on the card whether in use or not.
class Reserve {
public:
  static constexpr uint64_t k_chunk_bytes = 32 * k_mib;

  void grow_to(CUdevice device, uint64_t needed) {
    if (needed > m_bytes.now) {
      take_memory(device, round_up(needed, k_chunk_bytes) - m_bytes.now);
      m_bytes.set(round_up(needed, k_chunk_bytes));
    }
  }

  void shrink_to(CUdevice device, uint64_t needed) {
    if (needed < m_bytes.now) {
      return_memory(device, m_bytes.now - round_up(needed, k_chunk_bytes));
      m_bytes.set(round_up(needed, k_chunk_bytes));
    }
  }

  Gauge& bytes() { return m_bytes; }

private:
  Gauge m_bytes;
};

}  // namespace sim::driver
