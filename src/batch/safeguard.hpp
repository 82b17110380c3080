#pragma once

#include "batch/sizes.hpp"

// Keeps a search within three trials of bisection, however misleading the peaks are. With no
// `max`, bisection is taken to double first.
namespace gpuseat::batch {

// What the trials so far have shown.
struct Bracket {
  BatchSize fits = 0;
  BatchSize too_large = 0;  // until a trial fails, just past the last size
};

// `guess` if either outcome would leave enough trials to finish, else the nearest size that would.
BatchSize safeguard(BatchSize guess, const Sizes& sizes, Bracket bracket, size_t trials_done);

}  // namespace gpuseat::batch
