#include "gpu/mask.hpp"

#include <gtest/gtest.h>

#include "builders.hpp"

namespace gpuseat::test {
namespace {

TEST(Mask, FollowsTheDriversRules) {
  const Machine machine = machine_of(4);
  const std::pair<const char*, Ids> cases[] = {{"", {}},
                                               {"-1", {}},
                                               {"NoDevFiles", {}},
                                               {"2,1", {2, 1}},
                                               {"0,2,-1,1", {0, 2}},
                                               {"0,9,1", {0}},
                                               {"0,0", {}},
                                               {"1gpu2, 2", {1, 2}},
                                               {"GPU-3a", {3}},
                                               {"GPU-1,GPU-,GPU-2", {1}},
                                               {"1,GPU-2", {1}},
                                               {"GPU-2,1", {2}}};
  for (const auto& [mask, visible] : cases) {
    EXPECT_EQ(apply_mask(machine, mask, pci_numbering(machine)), visible) << mask;
  }
}

TEST(Mask, NumbersSkipACardThatDoesNotAnswer) {
  Machine machine = machine_of(3);
  machine.devices[0].fault = "lost";
  EXPECT_EQ(apply_mask(machine, "0", pci_numbering(machine)), Ids{1});
  EXPECT_FALSE(cuda_numbers_as_nvml(machine, machine.devices.size() - 1));
}

TEST(Mask, NamesMigInstances) {
  Machine machine = machine_of(1);
  machine.devices[0].partitioned = true;
  machine.devices.push_back({.mig_index = 0, .uuid = "MIG-aa", .mig_path = "MIG-GPU-0abc/1/0"});
  machine.devices.push_back({.mig_index = 1, .uuid = "MIG-bb", .mig_path = "MIG-GPU-0abc/2/0"});
  const Ids cards = pci_numbering(machine);
  EXPECT_EQ(apply_mask(machine, "MIG-bb", cards), Ids{2});
  EXPECT_EQ(apply_mask(machine, "MIG-GPU-0abc/2/0", cards), Ids{2});
  EXPECT_EQ(apply_mask(machine, "0", cards), Ids{1});
}

}  // namespace
}  // namespace gpuseat::test
