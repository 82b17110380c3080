#pragma once

#include "prepare/tuning/defaults.hpp"
#include "prepare/tuning/tuning.hpp"

namespace gpuseat {

// Applies the options that change a job's results: --xla, --precision and --deterministic.
void choose_numerics(const TuningContext& context, Defaults& defaults, Environment& environment);

}  // namespace gpuseat
