#pragma once

#include <span>

#include "place/queue.hpp"

namespace gpuseat {

// When a waiting ticket keeps others off the cards that it needs.
//
// A hold runs for drain_limit. The cards then stay open until somebody has taken one, and the next
// hold is twice as long, so the machine is not idled and the waiter is not starved.
class HoldSchedule {
public:
  explicit HoldSchedule(Duration drain_limit) : m_next_hold(drain_limit) {}

  // Sets the ticket's hold_from and hold_until after a look at time `now`, which gave `verdict`.
  void advance(Ticket& ticket, const Verdict& verdict, std::span<const Seat> live,
               std::span<const Seat> ended, Moment now);

private:
  void start_hold(Ticket& ticket, Moment from);

  Duration m_next_hold;
};

}  // namespace gpuseat
