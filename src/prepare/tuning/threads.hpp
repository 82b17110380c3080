#pragma once

#include "prepare/tuning/defaults.hpp"
#include "prepare/tuning/tuning.hpp"

namespace gpuseat {

// Sizes the job's thread pools to its share of the cores, and binds it near its cards.
void share_cores(const TuningContext& context, Defaults& defaults, Environment& environment);

// For a rank that a launcher has started inside such a job: narrows both to the rank's part.
// Changes nothing if that has been done.
void share_cores_with_rank(const LocalRank& rank, Environment& environment);

}  // namespace gpuseat
