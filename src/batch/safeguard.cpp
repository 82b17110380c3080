#include "batch/safeguard.hpp"

#include <algorithm>
#include <bit>

// Kraft's inequality: give an answer that is due within n trials the weight 2^-n. After t trials,
// the open answers can all be reached in time if they weigh no more than 2^-t together.
namespace gpuseat::batch {
namespace {

using Weight = __uint128_t;
constexpr size_t k_spare_trials = 3;

constexpr Weight weight_of(size_t trials) {
  return Weight{1} << (100 - trials);
}

size_t bisection_trials(const Sizes& sizes, BatchSize answer) {
  if (sizes.max) {
    return std::bit_width(sizes.rank(sizes.last()) + 1) - 1;
  }
  return std::max<size_t>(size_t{2} * std::bit_width(sizes.rank(answer)), 1);
}

Weight weight_of(const Sizes& sizes, BatchSize answer) {
  return weight_of(bisection_trials(sizes, answer) + k_spare_trials);
}

Weight weight_of(const Sizes& sizes, Bracket bracket) {
  Weight total = 0;
  for (const BatchSize answer : sizes.steps(bracket.fits, bracket.too_large)) {
    total += weight_of(sizes, answer);
  }
  return total;
}

}  // namespace

BatchSize safeguard(BatchSize guess, const Sizes& sizes, Bracket bracket, size_t trials_done) {
  const Weight allowed = weight_of(trials_done + 1);
  if (weight_of(sizes, {bracket.fits, guess}) <= allowed &&
      weight_of(sizes, {guess, bracket.too_large}) <= allowed) {
    return guess;
  }
  const auto distance = [guess](BatchSize size) {
    return std::max(size, guess) - std::min(size, guess);
  };
  const Weight total = weight_of(sizes, bracket);
  Weight below = 0;
  BatchSize nearest = 0;
  for (const BatchSize size : sizes.steps(bracket.fits, bracket.too_large)) {
    if (below != 0 && below <= allowed && total - below <= allowed &&
        (nearest == 0 || distance(size) < distance(nearest))) {
      nearest = size;
    }
    below += weight_of(sizes, size);
  }
  return nearest;
}

}  // namespace gpuseat::batch
