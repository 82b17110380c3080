#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>

#include "gpu/tensor_cores.hpp"
#include "prepare/environment.hpp"
#include "prepare/tuning/core_share.hpp"

namespace gpuseat::test {
namespace {

// Two sockets of 16 cores. CPU n and n + 32 are one core.
const Cpus k_all = parse_cpus("0-63");
const Cpus k_socket_0 = parse_cpus("0-15,32-47");
const Cpus k_socket_1 = parse_cpus("16-31,48-63");

Cores hyperthreaded() {
  std::map<unsigned, unsigned> first_sibling;
  for (const unsigned cpu : k_all) {
    first_sibling[cpu] = cpu % 32;
  }
  return Cores(first_sibling);
}

Binding binding(unsigned threads, std::string_view cpus) {
  return {threads, parse_cpus(cpus)};
}

TEST(Cpus, AreWrittenAsTheKernelWritesThem) {
  EXPECT_EQ(parse_cpus("0-2,5,7-8"), (Cpus{0, 1, 2, 5, 7, 8}));
  EXPECT_EQ(format_cpus({0, 1, 2, 5, 7, 8}), "0-2,5,7-8");
  for (const char* bad : {"", "x", "3-1", "1,1", "2,1", "1-2-3", "-1", "0-4294967295"}) {
    EXPECT_EQ(parse_cpus(bad), Cpus{}) << bad;
  }
}

TEST(Cpus, TheLowestQuotaOfEitherCgroupVersionCounts) {
  const auto root = std::filesystem::temp_directory_path() / ("quota-" + std::to_string(getpid()));
  const auto write = [&](const char* path, const char* text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  };
  write("slice/cpu.max", "250000 100000");
  write("slice/job/cpu.max", "max 100000");
  write("slice/small/cpu.max", "50000 100000");
  write("cpu,cpuacct/cpu.cfs_quota_us", "300000");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000");
  write("cpu/cpu.cfs_quota_us", "-1");
  write("cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cgroup_quota("0::/slice/job\n", root), 2.5);
  EXPECT_EQ(cgroup_quota("0::/slice/small\n", root), 0.5);
  EXPECT_EQ(cgroup_quota("5:memory:/slice\n4:cpu,cpuacct:/docker/not:mounted\n", root), 3);
  EXPECT_EQ(cgroup_quota("1:cpu:/\n0::/\n", root), std::nullopt);
  EXPECT_EQ(cgroup_quota("3:cpuset:/slice\nnonsense", root), std::nullopt);
  std::filesystem::remove_all(root);
}

TEST(CoreShare, SurvivesItsTextForm) {
  const CoreShare share{
      .threads = 8, .cores_per_gpu = 2.5, .near = {k_socket_1, {}}, .rank = "a/b"};
  EXPECT_EQ(parse_core_share(format_core_share(share)), share);
  for (const char* bad : {"", "8", "0:1000:", "x:1000:", "8:-1:"}) {
    EXPECT_EQ(parse_core_share(bad), std::nullopt) << bad;
  }
}

TEST(CoreShare, ThreadsAreWholeCoresAndAtLeastOne) {
  EXPECT_EQ(threads_for(0.1), 1);
  EXPECT_EQ(threads_for(2.5), 2);
  EXPECT_EQ(threads_for(15.9999), 16);
}

TEST(CoreShare, ACrowdedSocketIsNotBoundTo) {
  const CardUse card{k_socket_1};
  const auto near = [&](size_t neighbours, const Cpus& usable) {
    std::vector<CardUse> others(neighbours, card);
    others.push_back({k_socket_0});
    return uncrowded_cpus({card}, others, 4, usable, hyperthreaded())[0];
  };
  EXPECT_EQ(near(3, k_all), k_socket_1);
  EXPECT_EQ(near(4, k_all), Cpus{});
  EXPECT_EQ(near(0, parse_cpus("0-19")), parse_cpus("16-19"));
  EXPECT_EQ(near(0, parse_cpus("0-18")), Cpus{});
}

TEST(CoreShare, AJobStaysNearItsCardsIfItsThreadsFitThere) {
  const Cores cores = hyperthreaded();
  EXPECT_EQ(bind_job({.threads = 4, .near = {k_socket_1}}, k_all, cores), (Binding{4, k_socket_1}));
  EXPECT_EQ(bind_job({.threads = 32, .near = {k_socket_1}}, k_all, cores), (Binding{32, k_all}));
  EXPECT_EQ(bind_job({.threads = 4, .near = {k_socket_1, {}}}, k_all, cores), (Binding{4, k_all}));
  EXPECT_EQ(bind_job({.threads = 4, .near = {k_socket_1}}, {0, 1, 32}, cores),
            binding(2, "0-1,32"));
}

const CoreShare k_four_cards{.threads = 16,
                             .near = {k_socket_1, k_socket_1, k_socket_0, k_socket_0}};

TEST(CoreShare, RanksDivideTheCoresNearTheirCardsAndKeepHyperthreadsTogether) {
  const Binding expected[] = {binding(4, "16-23,48-55"), binding(4, "24-31,56-63"),
                              binding(4, "0-7,32-39"), binding(4, "8-15,40-47")};
  for (unsigned rank = 0; rank < 4; ++rank) {
    EXPECT_EQ(bind_rank(k_four_cards, rank, 4, k_all, k_all, hyperthreaded()), expected[rank]);
  }
}

TEST(CoreShare, ALaunchersBindingIsNotDividedAgain) {
  const auto first_rank = [](std::string_view bound) {
    return bind_rank(k_four_cards, 0, 4, parse_cpus(bound), k_all, hyperthreaded());
  };
  EXPECT_EQ(first_rank("0-3"), binding(4, "0-3"));
  EXPECT_EQ(first_rank("0,32"), binding(1, "0,32"));
  EXPECT_EQ(first_rank("0-15,32-47"), binding(4, "0-15,32-47"));
  EXPECT_EQ(first_rank("12-19"), binding(4, "16-19"));
}

TEST(CoreShare, RanksNeverLeaveWhatIsAllowedNorShareCoresWithoutNeed) {
  std::mt19937 random(7);
  const Cores cores = hyperthreaded();
  for (int round = 0; round < 200; ++round) {
    Cpus allowed;
    std::ranges::sample(k_all, std::back_inserter(allowed), static_cast<int>(1 + random() % 64),
                        random);
    CoreShare share{.threads = 1 + static_cast<unsigned>(random() % 32)};
    for (size_t card = random() % 5; card > 0; --card) {
      share.near.push_back(std::array{k_socket_0, k_socket_1, Cpus{}}[random() % 3]);
    }
    const unsigned count = 1 + random() % 8;
    Cpus taken;
    for (unsigned rank = 0; rank < count; ++rank) {
      const Binding own = bind_rank(share, rank, count, allowed, allowed, cores);
      ASSERT_TRUE(std::ranges::includes(allowed, own.cpus));
      ASSERT_GE(own.threads, 1);
      ASSERT_LE(own.threads, cores.count(own.cpus));
      ASSERT_TRUE(cores.count(allowed) < count || common_cpus(taken, own.cpus).empty());
      taken = combined_cpus(taken, own.cpus);
    }
  }
}

TEST(TensorCores, FollowTheCapabilityAndForTuringTheName) {
  const auto type = [](const char* name, int major, int minor) {
    return half_type(
        tensor_cores_of({.name = name, .compute_capability = ComputeCapability{major, minor}}));
  };
  EXPECT_EQ(type("NVIDIA GeForce GTX 1080 Ti", 6, 1), "");
  EXPECT_EQ(type("Tesla V100-SXM2-16GB", 7, 0), "float16");
  EXPECT_EQ(type("NVIDIA T400", 8, 6), "bfloat16");
  for (const char* name :
       {"Tesla T4", "NVIDIA GeForce RTX 2060", "Quadro RTX 4000", "NVIDIA T4G"}) {
    EXPECT_EQ(type(name, 7, 5), "float16") << name;
  }
  for (const char* name : {"NVIDIA GeForce GTX 1660 SUPER", "GeForce MX450", "NVIDIA T1000 8GB",
                           "Quadro T2000 with Max-Q Design", "NVIDIA CMP 30HX"}) {
    EXPECT_EQ(type(name, 7, 5), "") << name;
  }
  EXPECT_EQ(tensor_cores_of({}), TensorCores::none);
}

TEST(Environment, GoesByTheVariablesThatItWasGiven) {
  using namespace std::string_literals;
  Environment environment(EnvironmentBlock("WANDB_MODE=online\0PYTHONPATH=/mine\0"s));
  environment.set_default("WANDB_MODE", "disabled");
  environment.put_first("PYTHONPATH", "/hook");
  EXPECT_EQ(environment.value_of("WANDB_MODE"), "online");
  EXPECT_EQ(environment.value_of("PYTHONPATH"), "/hook:/mine");
  EXPECT_EQ(environment.value_of("PATH"), "");
  EXPECT_THROW(environment.set("NOT_IN_THE_TABLE", "1"), std::logic_error);
}

}  // namespace
}  // namespace gpuseat::test
