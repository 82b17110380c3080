#pragma once

#include "prepare/environment.hpp"
#include "probe/ranks.hpp"

namespace gpuseat {

// What the tuning options' choices rest on.
struct TuningContext {
  const Request& request;
  Probe* probe = nullptr;          // null on the CPU
  const Claim* claim = nullptr;    // likewise
  std::optional<LocalRank> rank;   // set if a launcher started this process
  char* const* command = nullptr;  // the job's, if gpuseat is about to start it
  std::string support_directory;   // holds the Python start-up hook; empty if it cannot be used
  const ClaimListener& listener;
};

// Applies --tune, --xla, --precision and --deterministic.
void tune_job(const TuningContext& context, Environment& environment);

}  // namespace gpuseat
