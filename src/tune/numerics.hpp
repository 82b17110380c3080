#pragma once

#include "tune/defaults.hpp"
#include "tune/tune.hpp"

namespace gpuseat {

// Applies the options that change a job's results: --xla, --precision and --deterministic.
void choose_numerics(const TuningContext& context, Defaults& defaults, Environment& environment);

}  // namespace gpuseat
