#include "ledger/codec.hpp"

#include <gtest/gtest.h>

#include <random>

#include "builders.hpp"
#include "place/queue.hpp"

namespace gpuseat::test {
namespace {

Ticket sample_ticket(const Machine& machine) {
  Ticket ticket;
  ticket.id = 7;
  ticket.created = Moment(5);
  ticket.due = Moment(6);
  ticket.demand = demand_for(machine, 2, k_gib);
  ticket.demand.pack = true;
  ticket.demand.max_gpus_per_user = 3;
  ticket.demand.candidates[1].preference = 4;
  return ticket;
}

TEST(Codec, ATicketSurvives) {
  const Ticket ticket = sample_ticket(machine_of(3));
  const auto decoded = decode_ticket(encode(ticket), 42);
  ASSERT_TRUE(decoded);
  EXPECT_EQ(decoded->demand, ticket.demand);
  EXPECT_EQ(decoded->uid, 42U);
  EXPECT_EQ(decoded->due, ticket.due);
  EXPECT_EQ(decoded->hold_until, k_never);
}

TEST(Codec, EveryTruncationIsRefused) {
  const std::string bytes = encode(sample_ticket(machine_of(3)));
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_FALSE(decode_ticket(bytes.substr(0, length), 0)) << length;
  }
}

// Under the sanitizers this also shows that no value from a file overflows or reads astray.
TEST(Codec, DamagedRecordsNeverWinMoreThanTheyAskFor) {
  const Machine machine = machine_of(3);
  std::mt19937 random(1);
  int survivors = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string bytes = encode(sample_ticket(machine));
    for (int damage = 0; damage < 6; ++damage) {
      bytes[8 + random() % (bytes.size() - 8)] =
          static_cast<char>(random() % 2 != 0 ? 0xff : random());
    }
    const auto ticket = decode_ticket(bytes, 1);
    const auto seat = decode_seat(bytes, 2);
    if (!ticket || !seat) {
      continue;
    }
    ++survivors;
    const std::vector seats{*seat};
    Board board(machine, seats, nullptr);
    const QueueState state{.tickets = {&*ticket}, .now = Moment(10)};
    ASSERT_EQ(expected_order(board, state).size(), 1U);
    ASSERT_LE(plan_queue(board, state)[0].devices.size(), ticket->demand.count);
  }
  EXPECT_GT(survivors, 5000);
}

}  // namespace
}  // namespace gpuseat::test
