#pragma once

#include "claim/local_rank.hpp"
#include "prepare/environment.hpp"

namespace gpuseat {

// What the tuning options' choices rest on.
struct TuningContext {
  const Request& request;
  Probe* probe = nullptr;          // null on the CPU
  const Claim* claim = nullptr;    // likewise
  std::optional<LocalRank> rank;   // set if a launcher started this process
  char* const* command = nullptr;  // the job's, if gpuseat is about to start it
  std::string support_directory;   // holds the Python start-up hook; empty if it cannot be used
  unsigned cpu_jobs_at_once = 1;   // on the CPU: the jobs that share the cores, with this one
  const ClaimListener& listener;
};

// Applies --tune, the options that change the numbers, and the switches such as --compile.
void tune_job(const TuningContext& context, Environment& environment);

}  // namespace gpuseat
