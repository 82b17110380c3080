#pragma once

#include <functional>

#include "claim/survey.hpp"

namespace gpuseat {

// How a claim talks to its caller.
struct ClaimListener {
  std::function<void(const std::string& text)> notice = [](const std::string&) {};
  // The ticket file that an interrupted waiter should remove.
  std::function<void(const std::string& path)> ticket_changed = [](const std::string&) {};
};

struct Claim {
  std::vector<DeviceId> devices;
  Seat seat;
  // The seat lives while this does. Empty for a preview.
  std::optional<Publication> publication;
};

// Waits in line if need be, and takes a seat. Throws TimeoutError once the request's time is up.
// `cap` is what will hold the job to its share, if the seat is a slice. A hard one means that
// the job will have the shim.
Claim claim_seat(const Request& request, Cap cap, Probe& probe, Ledger& ledger,
                 const ClaimListener& listener);

// The seat that a claim would get now. Takes nothing; throws TimeoutError if it would have to wait.
Claim preview_seat(const Request& request, Probe& probe, Ledger& ledger,
                   const ClaimListener& listener);

}  // namespace gpuseat
