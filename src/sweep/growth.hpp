#pragma once

#include <vector>

#include "config/request.hpp"
#include "sweep/job.hpp"

namespace gpuseat::sweep {

// What to ask for after `outgrown` was too small, in the order to try. Any of them may be more
// than the machine can ever give.
std::vector<Request> larger_requests(const Request& request, const MemoryGrant& outgrown);

// All of a card that is no smaller than the one in `memory`.
Request whole_card_request(Request request, const MemoryGrant& memory);

}  // namespace gpuseat::sweep
