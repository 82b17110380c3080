#include "place/hold_schedule.hpp"

namespace gpuseat {

using namespace std::chrono_literals;

void HoldSchedule::start_hold(Ticket& ticket, Moment from) {
  ticket.hold_from = from;
  ticket.hold_until = std::min(from + m_next_hold, k_never - 1ns);
  m_next_hold = std::clamp<Duration>(2 * m_next_hold, 1s, k_never);
}

void HoldSchedule::advance(Ticket& ticket, const Verdict& verdict, std::span<const Seat> live,
                           std::span<const Seat> ended, Moment now) {
  // Once one job has passed the waiter, others that fit get this long to go with it.
  constexpr Duration k_passing_time = 1s;
  if (ticket.hold_until == k_never) {
    if (!verdict.devices.empty()) {
      start_hold(ticket, now);
    }
    return;
  }
  const auto has_passed = [&](const Seat& seat) {
    return seat.created >= ticket.hold_until && seat.created <= now &&
           seat.parent == ticket.parent &&
           std::ranges::any_of(seat.shares, [&](const Share& share) {
             return find_share(ticket.demand.candidates, share.uuid) != nullptr;
           });
  };
  if (std::ranges::any_of(live, has_passed) || std::ranges::any_of(ended, has_passed)) {
    start_hold(ticket, now + k_passing_time);
  }
}

}  // namespace gpuseat
