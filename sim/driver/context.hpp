#pragma once

#include <array>

#include "driver/heap.hpp"

struct CUctx_st {
  using Heap = sim::driver::Heap;
  using Use = sim::driver::Use;

  CUctx_st(CUdevice on, bool is_primary) : device(on), primary(is_primary) {}

  CUdevice device;
  bool primary;
  bool active = false;
  int retained = 0;
  int attached = 0;
  unsigned flags = 0;
  uint64_t grown_bytes = 0;          // By loaded modules and raised limits.
  std::array<uint64_t, 3> limits{};  // By CUlimit; 0 stands for the default.
  Heap plain{Use::plain, device, this};
  Heap managed{Use::managed, device, this};
  Heap arrays{Use::array, device, this};
  Heap sparse_arrays{Use::sparse_array, device, this};
  Heap host{Use::host, device, this};
};

namespace sim::driver {

using Context = CUctx_st;

// Fails unless the thread has a context that is still alive.
Context& current_context();

// Takes memory from the card until the context ends.
void grow(Context& context, uint64_t bytes);

}  // namespace sim::driver
