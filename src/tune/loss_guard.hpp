#pragma once

#include <span>
#include <string>

namespace gpuseat::tune {

using Losses = std::span<const double>;

// Whether there are enough finite losses to judge an option by.
bool can_guard(Losses baseline);

// How a trial's losses depart from the baseline's; empty if they do not. `repeat` is another run of
// the baseline, and may be empty.
//
// It compares the mean of the last third of the steps. A fixed tolerance would pass a run that has
// stopped learning and fail one that only draws other random numbers. So the difference may be as
// large as the largest of: three times the baseline's own between two runs; four standard errors of
// the steps' differences; and a tenth of how far the baseline's loss fell.
std::string loss_departure(Losses baseline, Losses repeat, Losses trial);

}  // namespace gpuseat::tune
