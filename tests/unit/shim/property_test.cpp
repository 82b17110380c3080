// Random programs, judged by the fake driver's own count.
#include <functional>
#include <random>
#include <thread>

#include "fixture.hpp"

namespace gpuseat::shim::test {
namespace {

// Allocates and frees plain, pooled and mapped memory on one card.
class RandomProgram {
public:
  RandomProgram(unsigned seed, Ordinal device)
      : m_random(seed), m_device(device), m_next_mapping(Address{seed + 1} << 40) {}

  void step() {
    fake::select(m_device);
    const Bytes mib = 1 + m_random() % (Bytes{1} << m_random() % 9);
    switch (m_random() % 9) {
      case 0:
      case 1:
        return keep(allocate_mib(mib), cuMemFree_v2);
      case 2:
        return keep(allocate_pooled_mib(mib), free_pooled);
      case 3:
        return use_own_pool(mib);
      case 4:
        return map_physical(2 * mib);
      case 5:
        cuStreamSynchronize(nullptr);
        return;
      default:
        return free_one();
    }
  }

  void free_all() {
    while (!m_frees.empty()) {
      free_one();
    }
  }

private:
  static Status free_pooled(Address address) { return cuMemFreeAsync(address, nullptr); }

  void keep(Address address, Status (*free)(Address)) {
    if (address != 0) {
      m_frees.emplace_back([=] { return free(address); });
    }
  }

  void use_own_pool(Bytes mib) {
    const Pool pool = new_pool(m_device);
    keep(allocate_pooled_mib(mib, pool), free_pooled);
    m_frees.emplace_back([=] { return cuMemPoolDestroy(pool); });
  }

  void map_physical(Bytes mib) {
    const PhysicalHandle handle = create_physical_mib(mib, m_device);
    keep(handle, cuMemRelease);
    const Address address = m_next_mapping += fake::k_card_bytes;
    if (handle != 0 && cuMemMap(address, mib * k_mib, 0, handle, 0) == k_success) {
      m_frees.emplace_back([=] { return cuMemUnmap(address, mib * k_mib); });
    }
  }

  // A free that fails is tried again later.
  void free_one() {
    if (m_frees.empty()) {
      return;
    }
    std::swap(m_frees[m_random() % m_frees.size()], m_frees.back());
    if (m_frees.back()() == k_success) {
      m_frees.pop_back();
    }
  }

  std::mt19937 m_random;
  Ordinal m_device;
  Address m_next_mapping;
  std::vector<std::function<Status()>> m_frees;
};

// With everything freed, exactly the cap less the context can be allocated.
void expect_nothing_leaked(const SeatFile& seat, Ordinal device) {
  const Bytes cap = layout::entry_of(seat.header(), device).bytes;
  fake::select(device);
  EXPECT_NE(allocate_mib((cap - fake::k_context_bytes) / k_mib), 0);
  EXPECT_EQ(seat.use(device), cap);
  EXPECT_EQ(fake::peak(device), cap);
}

TEST(Property, TheCountEqualsTheDriversAndStaysWithinTheCap) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    const SeatFile inner({.caps_mib = {600, 1000}});
    const SeatFile outer({.caps_mib = {0, 1000}});
    start_job({&inner, &outer});
    start_context(1);
    RandomProgram programs[] = {{2 * seed, 0}, {2 * seed + 1, 1}};
    std::mt19937 random(seed);
    for (int step = 0; step < 500; ++step) {
      const auto device = static_cast<Ordinal>(random() % 2);
      if (random() % 10 == 0) {
        fake::fail_next(random() % 2 == 0 ? k_out_of_memory : k_other_error);
      }
      programs[device].step();
      ASSERT_EQ(inner.use(device), fake::used(device)) << "step " << step;
      ASSERT_EQ(outer.use(device), fake::used(device)) << "step " << step;
    }
    EXPECT_GT(inner.word(UsageWords::k_refusals), 0);
    fake::fail_next(k_success);
    for (const Ordinal device : {0, 1}) {
      programs[device].free_all();
      expect_nothing_leaked(inner, device);
    }
  }
}

TEST(Threads, NeitherPassTheCapNorLeak) {
  const SeatFile seat({.caps_mib = {1000}});
  start_job({&seat});
  std::vector<std::thread> threads;
  for (unsigned seed = 0; seed < 6; ++seed) {
    threads.emplace_back([seed] {
      RandomProgram program(seed, 0);
      for (int step = 1; step <= 1000; ++step) {
        program.step();
        if (step % 50 == 0) {
          program.free_all();
        }
      }
    });
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
  EXPECT_GT(seat.word(UsageWords::k_refusals), 0);
  expect_nothing_leaked(seat, 0);
}

}  // namespace
}  // namespace gpuseat::shim::test
