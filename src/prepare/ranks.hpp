#pragma once

#include "claim/joint_claim.hpp"
#include "prepare/environment.hpp"

namespace gpuseat {

// A seated job that is one of several ranks, or may start some.
struct RankedJob {
  const Request& request;
  const Claim& claim;
  JointClaim* joint = nullptr;     // set if it is a rank
  char* const* command = nullptr;  // set if gpuseat is about to start it
  const std::string& support_directory;
  const ClaimListener& listener;
};

// Applies --per-rank, gives the job a rendezvous port, and warns of too many ranks.
void prepare_ranks(const RankedJob& job, Environment& environment);

}  // namespace gpuseat
