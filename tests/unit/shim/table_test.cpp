#include "shim/table.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace gpuseat::shim {
namespace {

TEST(Table, AgreesWithAMap) {
  static Table<int> table;  // it never frees its cells
  table.erase_if([](uint64_t, int) { return true; });
  std::map<uint64_t, int> expected;
  std::mt19937 random(1);
  for (int step = 1; step <= 50000; ++step) {
    const uint64_t key = uint64_t{1 + random() % 700} << 21;
    const int* found = table.find(key);
    ASSERT_EQ(found != nullptr ? *found : 0, expected.contains(key) ? expected[key] : 0);
    if (random() % 2 == 0) {
      *table.add(key) = expected[key] = step;
    } else {
      table.erase(key);
      expected.erase(key);
    }
    if (step % 1000 == 0) {
      table.erase_if([](uint64_t, int value) { return value % 3 == 0; });
      std::erase_if(expected, [](const auto& entry) { return entry.second % 3 == 0; });
    }
  }
}

}  // namespace
}  // namespace gpuseat::shim
