#pragma once

#include "batch/runner.hpp"

namespace gpuseat::batch {

// A search that has ended, with an answer or without.
struct Findings {
  Search search;
  std::vector<TrialResult> results;
  Problem failure;  // why there is no answer
};

// Claims a seat, and tries `command` in it at one size after another. It says how it goes on
// standard error. Throws Interrupted, once the trial has been ended and the seat given back.
Findings find_batch_size(Request request, char** command, const Options& options);

}  // namespace gpuseat::batch
