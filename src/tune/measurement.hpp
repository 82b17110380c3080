#pragma once

#include "job/step_report.hpp"

namespace gpuseat::tune {

// With fewer, too little is left once the warm-up is taken out.
constexpr unsigned k_fewest_steps = 8;

// What one trial showed.
struct Measurement {
  StepReport report;
  double steps_per_second = 0;       // after the warm-up
  double warm_up_seconds = 0;        // from the job's start to the end of the warm-up
  double timed_seconds = 0;          // from there to the last step
  std::optional<double> input_wait;  // the part of that time in which it waited for data
  std::optional<Bytes> peak_memory;  // on its fullest GPU; without one, the host's
};

// Nothing if the report has too few steps.
std::optional<Measurement> measure(StepReport report, unsigned warm_up);

}  // namespace gpuseat::tune
