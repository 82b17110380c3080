// Several processes in a seat, several cards, and seats inside seats.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "fixture.hpp"

namespace gpuseat::shim::test {
namespace {

// A process that has counted memory in a seat and is stopped. It is killed when this ends.
class StoppedProcess {
public:
  StoppedProcess(const SeatFile& seat, Bytes mib) : m_pid(fork()) {
    if (m_pid == 0) {
      start_job({&seat});
      allocate_mib(mib - fake::k_context_bytes / k_mib);
      raise(SIGSTOP);
      _exit(0);
    }
    waitpid(m_pid, nullptr, WUNTRACED);
  }
  ~StoppedProcess() {
    if (m_pid > 0) {
      kill(m_pid, SIGKILL);
      waitpid(m_pid, nullptr, 0);
    }
  }
  StoppedProcess(const StoppedProcess&) = delete;
  StoppedProcess& operator=(const StoppedProcess&) = delete;

private:
  pid_t m_pid;
};

using Slots = CappedJob;

TEST_F(Slots, AProcessCountsUntilItDies) {
  {
    const StoppedProcess other(seat, 600);
    EXPECT_EQ(allocate_mib(302), 0);
  }
  EXPECT_EQ(seat.use_mib(), 700);
  EXPECT_NE(allocate_mib(900), 0);
  EXPECT_EQ(seat.use_mib(), 1000);
}

TEST_F(Slots, ADeadProcessDoesNotRaiseThePeak) {
  { const StoppedProcess other(seat, 300); }
  allocate_mib(200);
  EXPECT_EQ(seat.peak_mib(), 400);
}

TEST_F(Slots, ANewProcessClearsTheSlotThatItTakesOver) {
  { const StoppedProcess other(seat, 600); }
  become_process_in({&seat});
  EXPECT_EQ(seat.word(UsageWords::k_slots_used), 2);
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST(FullSeat, AProcessWithoutASlotIsCappedAlone) {
  const SeatFile seat({.caps_mib = {1000}, .slots = 1});
  const StoppedProcess other(seat, 600);
  start_job({&seat});
  EXPECT_NE(allocate_mib(900), 0);
  EXPECT_EQ(allocate_mib(2), 0);
  EXPECT_EQ(seat.use_mib(), 600);
}

TEST(Cards, EachHasItsOwnCapAndIsFoundByUuid) {
  const SeatFile seat({.caps_mib = {300, 1000}, .cards = {1, 0}});
  start_job({&seat});
  EXPECT_NE(allocate_mib(800), 0);
  start_context(1);
  EXPECT_EQ(allocate_mib(202), 0);
  EXPECT_NE(allocate_mib(200), 0);
  EXPECT_EQ(seat.use_mib(0), 300);
  EXPECT_EQ(seat.use_mib(1), 900);
}

TEST(NestedSeats, MemoryCountsInEverySeat) {
  const SeatFile inner({.caps_mib = {500}});
  const SeatFile outer({.caps_mib = {0, 1000}, .cards = {1, 0}});
  start_job({&inner, &outer});
  const Address address = allocate_mib(400);
  EXPECT_EQ(allocate_mib(2), 0);
  EXPECT_EQ(inner.use_mib(), 500);
  EXPECT_EQ(outer.use_mib(0), 0);
  EXPECT_EQ(outer.use_mib(1), 500);
  EXPECT_EQ(outer.word(UsageWords::k_refusals), 0);
  EXPECT_EQ(outer.word(UsageWords::k_failed_allocations), 1);
  cuMemFree_v2(address);
  EXPECT_EQ(outer.use_mib(1), 100);
}

TEST(NestedSeats, WhatTheOuterSeatRefusesLeavesTheInnerOne) {
  const SeatFile inner({.caps_mib = {800}});
  const SeatFile outer({.caps_mib = {1000}});
  const StoppedProcess neighbour(outer, 600);
  start_job({&inner, &outer});
  EXPECT_EQ(allocate_mib(302), 0);
  EXPECT_EQ(inner.use_mib(), 100);
  EXPECT_EQ(outer.use_mib(), 700);
  size_t free = 0;
  size_t total = 0;
  cuMemGetInfo_v2(&free, &total);
  EXPECT_EQ(free, 300 * k_mib);
  EXPECT_EQ(total, 800 * k_mib);
}

}  // namespace
}  // namespace gpuseat::shim::test
