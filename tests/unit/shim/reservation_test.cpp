// Reserve, call and settle, for plain memory and contexts.
#include "fixture.hpp"

namespace gpuseat::shim::test {
namespace {

using Reserving = CappedJob;

TEST_F(Reserving, BytesCountUntilTheReservationIsDropped) {
  {
    const Reservation reservation = process_tracker()->reserve({"test"}, 0, 200 * k_mib);
    EXPECT_EQ(seat.use_mib(), 300);
  }
  EXPECT_EQ(seat.use_mib(), 100);
  EXPECT_EQ(seat.peak_mib(), 100);
}

TEST_F(Reserving, SettlingKeepsOnlyWhatWasTaken) {
  process_tracker()->reserve({"test"}, 0, 200 * k_mib).settle(50 * k_mib);
  EXPECT_EQ(seat.use_mib(), 150);
  EXPECT_EQ(seat.peak_mib(), 150);
}

TEST_F(Reserving, TheCapCanBeReachedAndARefusalNeverReachesTheDriver) {
  EXPECT_NE(allocate_mib(900), 0);
  const int calls = fake::calls();
  Address address = 0;
  EXPECT_EQ(cuMemAlloc_v2(&address, 1), k_out_of_memory);
  EXPECT_EQ(fake::calls(), calls);
  EXPECT_EQ(seat.use_mib(), 1000);
  EXPECT_EQ(seat.word(UsageWords::k_refusals), 1);
  EXPECT_EQ(seat.word(UsageWords::k_failed_allocations), 1);
}

TEST_F(Reserving, AFailureByTheCardIsRolledBackAndIsNoRefusal) {
  fake::fail_next(k_out_of_memory);
  EXPECT_EQ(allocate_mib(200), 0);
  EXPECT_EQ(seat.use_mib(), 100);
  EXPECT_EQ(seat.word(UsageWords::k_refusals), 0);
  EXPECT_EQ(seat.word(UsageWords::k_failed_allocations), 1);
  EXPECT_EQ(seat.word(UsageWords::k_failed_bytes), 200 * k_mib);
}

TEST_F(Reserving, AnotherErrorIsPassedOnAndIsNoFailedAllocation) {
  fake::fail_next(k_other_error);
  Address address = 0;
  EXPECT_EQ(cuMemAlloc_v2(&address, 200 * k_mib), k_other_error);
  EXPECT_EQ(seat.use_mib(), 100);
  EXPECT_EQ(seat.word(UsageWords::k_failed_allocations), 0);
}

TEST_F(Reserving, AFailureStandsUntilTheNextGrant) {
  allocate_mib(2000);
  allocate_mib(2000);
  EXPECT_EQ(seat.word(UsageWords::k_standing_failures), 1);
  allocate_mib(2);
  EXPECT_EQ(seat.word(UsageWords::k_standing_failures), 0);
}

TEST_F(Reserving, AFailedFreeKeepsTheMemoryCounted) {
  const Address address = allocate_mib(199);
  fake::fail_next(k_other_error);
  EXPECT_EQ(cuMemFree_v2(address), k_other_error);
  EXPECT_EQ(seat.use_mib(), 300);
  EXPECT_EQ(cuMemFree_v2(address), k_success);
  EXPECT_NE(cuMemFree_v2(address), k_success);
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST_F(Reserving, ASharedPageCountsUntilItsLastAllocationIsFreed) {
  const Address first = allocate_mib(1);
  const Address second = allocate_mib(1);
  EXPECT_EQ(seat.use_mib(), 102);
  cuMemFree_v2(first);
  EXPECT_EQ(seat.use_mib(), 102);
  cuMemFree_v2(second);
  EXPECT_EQ(seat.use_mib(), 100);
}

// The next two run another thread's calls in the middle of a free.
TEST_F(Reserving, ASharedPageCountsUntilEveryFreeHasReachedTheDriver) {
  const Address first = allocate_mib(1);
  const Address second = allocate_mib(1);
  MemoryTracker& tracker = *process_tracker();
  tracker.release(tracker.memory, first, [&] {
    cuMemFree_v2(second);
    EXPECT_EQ(seat.use(), fake::used(0));
    return driver::cuMemFree_v2(first);
  });
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST(SharedPage, MayGoToAnotherCardBeforeItsFreeReturns) {
  const SeatFile seat({.caps_mib = {1000, 1000}});
  start_job({&seat});
  const Address address = allocate_mib(1);
  start_context(1);
  MemoryTracker& tracker = *process_tracker();
  tracker.release(tracker.memory, address, [&] {
    const Status status = driver::cuMemFree_v2(address);
    EXPECT_EQ(allocate_mib(1), address);
    return status;
  });
  EXPECT_EQ(seat.use_mib(0), 100);
  EXPECT_EQ(seat.use_mib(1), 102);
  cuMemFree_v2(address);
  EXPECT_EQ(seat.use_mib(1), 100);
}

TEST_F(Reserving, EndingAContextFreesItsMemoryButNotAPools) {
  allocate_mib(200);
  allocate_mib(1);
  allocate_pooled_mib(64);
  cuDevicePrimaryCtxReset_v2(0);
  EXPECT_EQ(seat.use_mib(), 64);
}

TEST(Contexts, GrowthThatOnlyTheDriverSeesIsCounted) {
  const SeatFile seat({.caps_mib = {1000}, .flags = layout::k_measures_contexts});
  start_job({&seat});
  EXPECT_EQ(seat.word(UsageWords::k_largest_context), fake::k_context_bytes);
  fake::load_kernels(0, 300 * k_mib);
  EXPECT_EQ(allocate_mib(602), 0);
  EXPECT_NE(allocate_mib(600), 0);
  cuDevicePrimaryCtxReset_v2(0);
  EXPECT_EQ(seat.use(), 0);
}

TEST(Overflow, HugeSizesFailAndLeaveTheCountAlone) {
  for (const Bytes cap_mib : {1000, 0}) {
    const SeatFile seat({.caps_mib = {cap_mib}});
    start_job({&seat});
    const int calls = fake::calls();
    // The first would bring a sum that wraps round to exactly zero.
    for (const size_t size : {0 - seat.use(), SIZE_MAX, SIZE_MAX / 2 + 1, k_absurd_bytes - 1}) {
      Address address = 0;
      Opaque* handle = nullptr;
      const PhysicalProperties properties{.location = {k_location_device, 0}};
      AllocationNode node{.pool = {.location = {k_location_device, 0}}, .bytes = size};
      const ArrayShape3d shape{size, size, size, 0x20, 4, 0};
      EXPECT_EQ(cuMemAlloc_v2(&address, size), k_out_of_memory);
      EXPECT_EQ(cuMemAllocAsync(&address, size, nullptr), k_out_of_memory);
      EXPECT_EQ(cuMemCreate(&address, size, &properties, 0), k_out_of_memory);
      EXPECT_EQ(cuGraphAddMemAllocNode(&handle, fake::new_handle(), nullptr, 0, &node),
                k_out_of_memory);
      EXPECT_EQ(cuMipmappedArrayCreate(&handle, &shape, 64), k_out_of_memory);
      EXPECT_EQ(seat.use(), fake::k_context_bytes) << size;
    }
    EXPECT_EQ(fake::calls() == calls, cap_mib != 0);
  }
}

TEST_F(Reserving, APitchedSizeThatWrapsToZeroIsRefused) {
  Address address = 0;
  size_t pitch = 0;
  EXPECT_EQ(cuMemAllocPitch_v2(&address, &pitch, size_t{1} << 32, size_t{1} << 32, 4),
            k_out_of_memory);
  EXPECT_EQ(seat.word(UsageWords::k_refusals), 1);
}

}  // namespace
}  // namespace gpuseat::shim::test
