#pragma once

#include <span>

namespace gpuseat::tune {

// A speed-up, and the range that has the true one 19 times in 20.
struct Gain {
  double ratio = 1;
  double low = 1;
  double high = 1;
};

constexpr size_t k_most_pairs = 6;

// From the ratios of 2 to k_most_pairs pairs of runs, by Student's t on their logarithms.
Gain gain_of(std::span<const double> ratios);

}  // namespace gpuseat::tune
