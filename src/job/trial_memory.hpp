#pragma once

#include "claim/claim.hpp"
#include "job/signals.hpp"

namespace gpuseat {

// What is left of each card's `memory` once the headroom is set aside. Throws if nothing is.
std::vector<Bytes> limits_within(const std::vector<Bytes>& memory, Size headroom);

// The memory that trials may use. Each has a seat of its own inside the claim, which gives it the
// lower cap, and counts that start from nothing.
class TrialMemory {
public:
  TrialMemory(const Claim& claim, Size headroom, const Signals& signals);

  const std::vector<Bytes>& limits() const { return m_limits; }  // by card
  const std::vector<Device>& devices() const { return m_devices; }
  bool is_slice() const { return m_outer.is_slice(); }

  // Once the last trial's memory is back, publishes `seat` for the next.
  Publication seat_trial(Seat& seat);

  File open(const Seat& seat) const { return m_ledger.open(file_name(seat)); }

private:
  const Device& device_of(const Share& share);
  std::vector<Bytes> card_use();
  std::vector<Bytes> free_in_slice();
  std::vector<Bytes> free_on_cards();
  void wait_for_release();

  const Seat& m_outer;
  const Signals& m_signals;
  Probe m_probe;
  Ledger m_ledger;
  std::vector<Device> m_devices;
  std::vector<Bytes> m_limits;
  bool m_is_capped = true;  // else the card itself is the limit, as it will be for the real job
  std::vector<Bytes> m_use_before;
};

}  // namespace gpuseat
