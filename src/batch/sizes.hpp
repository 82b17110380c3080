#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace gpuseat::batch {

using BatchSize = uint64_t;  // 0 stands for none
constexpr BatchSize k_largest_batch = BatchSize{1} << 30;

// The sizes that may be tried.
struct Sizes {
  BatchSize min = 1;
  std::optional<BatchSize> max;
  BatchSize multiple = 1;
  bool powers_of_two = false;  // then `multiple` is one too

  BatchSize first() const { return above(0); }
  BatchSize last() const { return at_most(max.value_or(k_largest_batch)); }

  // Neither minds `max`.
  BatchSize above(BatchSize size) const;
  BatchSize at_most(BatchSize size) const;

  // How many of them are no larger than `size`.
  uint64_t rank(BatchSize size) const;

  // The smallest size that is worth a trial once `size` fits: one more than 5% larger, or the last.
  BatchSize step_up(BatchSize size) const;

  // The smallest size that ends the search if it fits, once `size` has not. 0 if there is none.
  BatchSize step_down(BatchSize size) const;

  // `from`, and each step up from it that is below `to`: the answers that are told apart.
  std::vector<BatchSize> steps(BatchSize from, BatchSize to) const;
};

}  // namespace gpuseat::batch
