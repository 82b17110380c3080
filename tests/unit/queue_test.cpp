#include "place/queue.hpp"

#include <gtest/gtest.h>

#include <deque>

#include "builders.hpp"
#include "place/hold_schedule.hpp"

namespace gpuseat::test {
namespace {

using namespace std::chrono_literals;
using enum Verdict::Kind;

class Queue : public testing::Test {
protected:
  Ticket& enqueue(uid_t uid, const Demand& demand) {
    Ticket& ticket = m_tickets.emplace_back();
    ticket.id = m_tickets.size();
    ticket.uid = uid;
    ticket.created = Moment(m_tickets.size());
    ticket.due = state.now;
    ticket.demand = demand;
    state.tickets.push_back(&ticket);
    return ticket;
  }

  Verdict verdict_on(const Ticket& ticket) {
    Board board(machine, seats, nullptr);
    const auto verdicts = plan_queue(board, state);
    return *std::ranges::find(verdicts, &ticket, &Verdict::ticket);
  }

  Machine machine = machine_of(4);
  std::vector<Seat> seats;
  QueueState state{.now = 100s};

private:
  std::deque<Ticket> m_tickets;
};

TEST_F(Queue, WhoHoldsLeastGoesFirst) {
  seats = {seat_on(machine, {0, 1}, 1), seat_on(machine, {2}, 2)};
  const Ticket& early = enqueue(1, demand_for(machine, 1));
  const Ticket& late = enqueue(2, demand_for(machine, 1));
  EXPECT_EQ(verdict_on(late).kind, granted);
  EXPECT_EQ(verdict_on(early).kind, blocked);
}

TEST_F(Queue, AmongEqualsWhoWasJustServedGoesLast) {
  machine = machine_of(1);
  const Ticket& early = enqueue(1, demand_for(machine, 1));
  const Ticket& late = enqueue(2, demand_for(machine, 1));
  EXPECT_EQ(verdict_on(early).kind, granted);
  state.last_served[1] = 50s;
  EXPECT_EQ(verdict_on(late).kind, granted);
}

TEST_F(Queue, AmongThoseWhoHoldNothingWhoJustLeftGoesLast) {
  machine = machine_of(1);
  enqueue(1, demand_for(machine, 1)).user_seated_until = state.now;
  EXPECT_EQ(verdict_on(enqueue(2, demand_for(machine, 1))).kind, granted);
}

TEST_F(Queue, FreeCardsAreSharedOut) {
  std::vector<const Ticket*> tickets;
  for (const uid_t uid : {1, 1, 1, 1, 2, 2, 2}) {
    tickets.push_back(&enqueue(uid, demand_for(machine, 1)));
  }
  const Verdict::Kind expected[] = {granted, granted, blocked, follows, granted, granted, blocked};
  for (size_t i = 0; i < tickets.size(); ++i) {
    EXPECT_EQ(verdict_on(*tickets[i]).kind, expected[i]) << i;
  }
}

TEST_F(Queue, AWaiterHoldsBackOnlyWhatItAskedFor) {
  Demand pair = demand_for(machine, 2);
  pair.candidates.resize(3);
  seats = {seat_on(machine, {0, 1}, 1)};
  EXPECT_EQ(verdict_on(enqueue(2, pair)).devices, (Ids{1, 2}));
  EXPECT_EQ(verdict_on(enqueue(3, demand_for(machine, 1))).devices, Ids{3});
  EXPECT_EQ(verdict_on(enqueue(4, demand_for(machine, 1, k_gib))).kind, blocked);
}

TEST_F(Queue, NothingIsHeldBackAgainstOutsideUseOrPastTheLimit) {
  seats = {seat_on(machine, {0}, 1)};
  Ticket& large = enqueue(2, demand_for(machine, 4));
  EXPECT_EQ(verdict_on(large).devices.size(), 4U);
  machine.devices[1].used = k_gib;
  EXPECT_EQ(verdict_on(large).devices, Ids{});
  machine.devices[1].used = 0;
  large.hold_until = state.now;
  EXPECT_EQ(verdict_on(large).devices, Ids{});
}

TEST_F(Queue, AJobThatMayFitSoonerDoesNotSleepBehindItsUsersOther) {
  seats = {seat_on(machine, {0, 1, 2, 3}, 9, 15 * k_gib)};
  const Ticket& large = enqueue(1, demand_for(machine, 1, 8 * k_gib));
  EXPECT_EQ(verdict_on(enqueue(1, demand_for(machine, 1, 9 * k_gib))).leader, &large);
  EXPECT_EQ(verdict_on(enqueue(1, demand_for(machine, 1, 2 * k_gib))).kind, blocked);
  EXPECT_EQ(verdict_on(enqueue(1, demand_for(machine, 1, k_gib))).kind, granted);
}

TEST_F(Queue, AWaiterThatStoppedLookingIsPassedOver) {
  Ticket& stopped = enqueue(1, demand_for(machine, 4));
  const Ticket& next = enqueue(2, demand_for(machine, 1));
  stopped.due = state.now - 2s;
  EXPECT_EQ(verdict_on(next).kind, blocked);
  stopped.due = state.now - 3s;
  EXPECT_EQ(verdict_on(next).kind, granted);
}

TEST(HoldSchedule, AHoldEndsAndDoublesOnceSomebodyHasPassed) {
  using namespace std::chrono_literals;
  const Machine machine = machine_of(2);
  Ticket ticket;
  ticket.demand = demand_for(machine, 2);
  const Verdict blocked{&ticket, Verdict::Kind::blocked, {0, 1}};
  HoldSchedule schedule(30min);
  schedule.advance(ticket, blocked, {}, {}, 1h);
  EXPECT_EQ(ticket.hold_until, 90min);
  schedule.advance(ticket, blocked, {}, {}, 2h);
  EXPECT_EQ(ticket.hold_until, 90min);

  std::vector<Seat> passer{seat_on(machine, {0}, 2)};
  passer[0].created = 2h;
  schedule.advance(ticket, blocked, passer, {}, 2h);
  EXPECT_EQ(ticket.hold_from, 2h + 1s);
  EXPECT_EQ(ticket.hold_until, 3h + 1s);
}

}  // namespace
}  // namespace gpuseat::test
