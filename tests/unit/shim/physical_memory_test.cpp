#include "fixture.hpp"

namespace gpuseat::shim::test {
namespace {

using MappedMemory = CappedJob;

constexpr Address k_start = Address{1} << 40;
constexpr Bytes k_size = 64 * k_mib;

// Leaves the mapping as the memory's only reference.
void map_and_release(Address address) {
  const PhysicalHandle handle = create_physical_mib(64);
  EXPECT_EQ(cuMemMap(address, k_size, 0, handle, 0), k_success);
  EXPECT_EQ(cuMemRelease(handle), k_success);
}

TEST_F(MappedMemory, CountsOnceUntilItIsReleasedAndEveryMappingIsGone) {
  const PhysicalHandle handle = create_physical_mib(64);
  cuMemMap(k_start, k_size, 0, handle, 0);
  cuMemMap(k_start + k_size, k_size, 0, handle, 0);
  cuMemRelease(handle);
  cuMemUnmap(k_start, k_size);
  EXPECT_EQ(seat.use_mib(), 164);
  cuMemUnmap(k_start + k_size, k_size);
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST_F(MappedMemory, OneUnmapEndsAllMappingsInItsRangeAcrossGaps) {
  for (const int position : {0, 1, 3, 4}) {
    map_and_release(k_start + position * k_size);
  }
  cuMemUnmap(k_start, 4 * k_size);
  EXPECT_EQ(seat.use_mib(), 164);
}

TEST_F(MappedMemory, AHandleRetainedFromAnAddressKeepsItCounted) {
  map_and_release(k_start);
  PhysicalHandle handle = 0;
  cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(k_start + k_mib));
  cuMemUnmap(k_start, k_size);
  EXPECT_EQ(seat.use_mib(), 164);
  cuMemRelease(handle);
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST_F(MappedMemory, FailedCallsChangeNothing) {
  const PhysicalHandle handle = create_physical_mib(64);
  fake::fail_next(k_other_error);
  EXPECT_EQ(cuMemMap(k_start, k_size, 0, handle, 0), k_other_error);
  fake::fail_next(k_other_error);
  EXPECT_EQ(cuMemRelease(handle), k_other_error);
  cuMemMap(k_start, k_size, 0, handle, 0);
  cuMemRelease(handle);
  fake::fail_next(k_other_error);
  EXPECT_EQ(cuMemUnmap(k_start, k_size), k_other_error);
  EXPECT_EQ(seat.use_mib(), 164);
  cuMemUnmap(k_start, k_size);
  EXPECT_EQ(seat.use_mib(), 100);
}

}  // namespace
}  // namespace gpuseat::shim::test
