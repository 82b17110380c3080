#include "fixture.hpp"

namespace gpuseat::shim::test {
namespace {

using PoolMemory = CappedJob;

TEST_F(PoolMemory, CountsForWhatThePoolKeepsUntilItIsTrimmed) {
  const Pool pool = new_pool();
  const Address first = allocate_pooled_mib(10, pool);
  const Address second = allocate_pooled_mib(10, pool);
  EXPECT_EQ(seat.use_mib(), 132);
  cuMemFreeAsync(first, nullptr);
  cuMemFreeAsync(second, nullptr);
  EXPECT_EQ(seat.use_mib(), 132);
  cuMemPoolTrimTo(pool, 0);
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST_F(PoolMemory, IsTrimmedBeforeAnAllocationIsRefused) {
  cuMemFreeAsync(allocate_pooled_mib(640), nullptr);
  EXPECT_NE(allocate_mib(900), 0);
  EXPECT_EQ(fake::peak(0), 1000 * k_mib);
}

TEST_F(PoolMemory, IsReusedNearTheCapWithoutTrimming) {
  cuMemFreeAsync(allocate_pooled_mib(640), nullptr);
  EXPECT_NE(allocate_pooled_mib(320), 0);
  EXPECT_EQ(seat.use_mib(), 740);
  EXPECT_EQ(fake::used(0), seat.use());
}

TEST_F(PoolMemory, ThatGrowsPastTheCapDespiteSpareRoomIsGivenBack) {
  cuMemFreeAsync(allocate_pooled_mib(640), nullptr);
  fake::make_pool_grow();
  EXPECT_NE(allocate_pooled_mib(320), 0);
  EXPECT_EQ(seat.use_mib(), 420);
  EXPECT_EQ(fake::used(0), seat.use());
}

TEST_F(PoolMemory, IsRefusedBeyondTheCap) {
  EXPECT_NE(allocate_pooled_mib(896), 0);
  EXPECT_EQ(allocate_pooled_mib(2), 0);
  EXPECT_EQ(fake::peak(0), 996 * k_mib);
}

TEST_F(PoolMemory, OfADestroyedPoolCountsUntilItsLastAllocationIsFreed) {
  const Pool pool = new_pool();
  const Address address = allocate_pooled_mib(64, pool);
  fake::fail_next(k_other_error);
  EXPECT_EQ(allocate_pooled_mib(64, pool), 0);
  cuMemPoolDestroy(pool);
  cuStreamSynchronize(nullptr);
  fake::fail_next(k_other_error);
  cuMemFreeAsync(address, nullptr);
  EXPECT_EQ(seat.use_mib(), 164);
  cuMemFreeAsync(address, nullptr);
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST_F(PoolMemory, StillCountsAfterAFailedDestroy) {
  const Pool pool = new_pool();
  fake::fail_next(k_other_error);
  EXPECT_EQ(cuMemPoolDestroy(pool), k_other_error);
  allocate_pooled_mib(64, pool);
  EXPECT_EQ(seat.use_mib(), 164);
}

}  // namespace
}  // namespace gpuseat::shim::test
