#include "batch/sizes.hpp"

#include <algorithm>
#include <bit>

namespace gpuseat::batch {

BatchSize Sizes::above(BatchSize size) const {
  const BatchSize least = (std::max(size + 1, min) + multiple - 1) / multiple * multiple;
  return powers_of_two ? std::bit_ceil(least) : least;
}

BatchSize Sizes::at_most(BatchSize size) const {
  const BatchSize most = (powers_of_two ? std::bit_floor(size) : size) / multiple * multiple;
  return most >= min ? most : 0;
}

uint64_t Sizes::rank(BatchSize size) const {
  const BatchSize most = at_most(size);
  if (most == 0) {
    return 0;
  }
  return powers_of_two ? std::bit_width(most / first()) : (most - first()) / multiple + 1;
}

BatchSize Sizes::step_up(BatchSize size) const {
  const BatchSize next = above(size * 20 / 19);
  return size < last() ? std::min(next, last()) : next;
}

BatchSize Sizes::step_down(BatchSize size) const {
  if (size == 0) {
    return 0;
  }
  const BatchSize below = at_most(size - 1);
  return std::min(above(below * 19 / 20), below);
}

std::vector<BatchSize> Sizes::steps(BatchSize from, BatchSize to) const {
  std::vector<BatchSize> found;
  for (BatchSize size = from; size < to; size = step_up(size)) {
    found.push_back(size);
  }
  return found;
}

}  // namespace gpuseat::batch
