#include "sweep/unforked.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <span>

#include "core/units.hpp"

namespace gpuseat::sweep {

void* allocate_unforked(size_t size) {
  constexpr size_t k_alignment = alignof(std::max_align_t);
  static constinit std::span<std::byte> spare;
  size = (size + k_alignment - 1) / k_alignment * k_alignment;
  if (size > spare.size()) {
    const size_t length = std::max<size_t>(size, k_mib);
    void* block = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) {
      throw std::bad_alloc();
    }
    madvise(block, length, MADV_DONTFORK);
    spare = {static_cast<std::byte*>(block), length};
  }
  void* piece = spare.data();
  spare = spare.subspan(size);
  return piece;
}

}  // namespace gpuseat::sweep
