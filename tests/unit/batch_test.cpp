#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "batch/search.hpp"
#include "batch/watch.hpp"

namespace gpuseat::batch {
namespace {

using namespace std::chrono_literals;
using Need = std::function<Bytes(BatchSize)>;
using Finding = Watch::Finding;

constexpr Bytes k_limit = 16 * k_gib;

Search search_on(const Sizes& sizes, const Need& need, bool pooled = false,
                 const Need& tensors = {}) {
  Search search(sizes, {k_limit});
  while (const auto size = search.next()) {
    EXPECT_TRUE(sizes.at_most(*size) == *size && *size <= sizes.last()) << *size;
    Trial trial{*size, need(*size) <= k_limit, {need(*size)}, pooled, {}};
    if (tensors && trial.fits) {
      trial.peaks = {k_limit};
      trial.needs = {tensors(*size)};
    }
    search.record(trial);
    if (search.trials().size() > 100) {
      ADD_FAILURE() << "it does not end";
      break;
    }
  }
  return search;
}

struct Bisection {
  BatchSize answer = 0;
  size_t trials = 0;
};

// The textbook search, over the places of the allowed sizes. With no maximum it doubles first.
Bisection bisect(const Sizes& sizes, const Need& need) {
  const auto size_at = [&](uint64_t place) {
    return sizes.powers_of_two ? sizes.first() << (place - 1)
                               : sizes.first() + (place - 1) * sizes.multiple;
  };
  Bisection result;
  const auto fits = [&](uint64_t place) {
    ++result.trials;
    return need(size_at(place)) <= k_limit;
  };
  uint64_t low = 0;
  uint64_t high = sizes.max ? sizes.rank(sizes.last()) + 1 : 1;
  while (!sizes.max && fits(high)) {
    low = std::exchange(high, 2 * high);
  }
  while (high - low > 1) {
    const uint64_t middle = (low + high) / 2;
    (fits(middle) ? low : high) = middle;
  }
  result.answer = low != 0 ? size_at(low) : 0;
  return result;
}

class RandomCases {
public:
  // Small and large values are equally likely.
  uint64_t up_to_bits(unsigned bits) { return 1 + m_random() % (1U << m_random() % (bits + 1)); }
  bool one_in(unsigned chances) { return m_random() % chances == 0; }

  Sizes sizes() {
    Sizes sizes{.min = one_in(2) ? 1 : up_to_bits(8), .powers_of_two = one_in(6)};
    sizes.multiple = one_in(3) && !sizes.powers_of_two ? up_to_bits(6) : 1;
    sizes.max = one_in(2) ? std::optional(sizes.first() + up_to_bits(17) - 1) : std::nullopt;
    return sizes;
  }

  // Any mixture of slopes, bends, stairs and jumps, with a cliff so that some size is too large.
  Need curve() {
    const Bytes fixed = up_to_bits(14) * k_mib;
    const Bytes slope = one_in(4) ? 0 : up_to_bits(30);
    const Bytes bend = one_in(2) ? 0 : up_to_bits(20);
    const BatchSize tile = one_in(2) ? 1 : up_to_bits(10);
    const BatchSize level_from = one_in(4) ? up_to_bits(12) : k_largest_batch;
    const BatchSize cliff = up_to_bits(17);
    std::vector<std::pair<BatchSize, Bytes>> jumps(m_random() % 6);
    for (auto& jump : jumps) {
      jump = {up_to_bits(14), up_to_bits(13) * k_mib};
    }
    return [=](BatchSize size) {
      if (size >= cliff) {
        return k_largest_size;
      }
      const BatchSize padded = std::min((size + tile - 1) / tile * tile, level_from);
      Bytes need = fixed + slope * padded + bend * padded * padded;
      for (const auto& [from, more] : jumps) {
        need += size >= from ? more : 0;
      }
      return std::min(need, k_largest_size);
    };
  }

private:
  std::mt19937_64 m_random{6};
};

TEST(BatchSearch, OnAnyMonotoneCurveTheAnswerFitsWithinThreeTrialsOfBisection) {
  RandomCases cases;
  for (int round = 0; round < 5000 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const Sizes sizes = cases.sizes();
    const Need need = cases.curve();
    const bool pooled = cases.one_in(2);
    const Search search = search_on(sizes, need, pooled, cases.one_in(2) ? need : Need());
    const Bisection bisection = bisect(sizes, need);

    EXPECT_LE(search.trials().size(), bisection.trials + 3);
    EXPECT_EQ(search.outcome() == Search::Outcome::nothing_fits, bisection.answer == 0);
    if (const BatchSize answer = search.largest_fit(); answer != 0) {
      EXPECT_LE(need(answer), k_limit);
      EXPECT_EQ(std::ranges::count(search.trials(), answer, &Trial::size), 1);
      EXPECT_TRUE(!pooled || 20 * answer >= 19 * bisection.answer) << answer;
    }
  }
}

TEST(BatchSearch, ALineTakesThreeTrialsAndGivesItsParts) {
  const Search search = search_on({}, [](BatchSize size) { return 2 * k_gib + size * 32 * k_mib; });
  EXPECT_EQ(search.trials().size(), 3);
  EXPECT_EQ(search.largest_fit(), 437);  // of 448
  EXPECT_EQ(search.line().value_or(Line{}).fixed, 2 * k_gib);
  EXPECT_EQ(search.line().value_or(Line{}).per_sample, 32 * k_mib);
}

TEST(BatchSearch, ACacheIsSearchedPastThePointWhereItLooksFull) {
  const auto need = [](BatchSize size) {
    return size <= 700 ? std::min(2 * k_gib + size * 32 * k_mib, k_limit) : k_largest_size;
  };
  EXPECT_GE(search_on({}, need, true).largest_fit(), 665);
}

TEST(BatchSearch, TheTensorsNeedsLeadPastAPoolAndItsGaps) {
  const auto tensors = [](BatchSize size) { return 2 * k_gib + size * 16 * k_mib; };  // up to 896
  for (const auto& [maximum, trials] : {std::pair(880U, 3U), {830, 4}, {750, 6}, {300, 12}}) {
    const auto need = [&, maximum = maximum](BatchSize size) {
      return size <= maximum ? tensors(size) : k_largest_size;
    };
    const Search search = search_on({}, need, false, tensors);
    EXPECT_LE(search.trials().size(), trials) << maximum;
    EXPECT_GE(20 * search.largest_fit(), 19 * maximum);
  }
}

TEST(BatchSearch, ACompilerThatSavesMemoryWhenPressedIsSearchedUntilItFails) {
  const auto tensors = [](BatchSize size) {
    return 2 * k_gib + size * (size <= 896 ? 16 : 8) * k_mib;
  };
  EXPECT_GE(search_on({}, tensors, true, tensors).largest_fit(), 1792 * 19 / 20);
}

TEST(BatchSearch, FlatPeaksAreNoAnswerUnlessAPoolMayExplainThem) {
  const auto flat = [](BatchSize) { return k_gib; };
  EXPECT_EQ(search_on({}, flat, true).outcome(), Search::Outcome::flat);
  EXPECT_EQ(search_on({.max = 512}, flat).outcome(), Search::Outcome::flat);
  EXPECT_EQ(search_on({.max = 512}, flat, true).outcome(), Search::Outcome::found);
}

TEST(BatchWatch, TrialTimeStartsOnTheGpu) {
  Watch watch(10s);
  EXPECT_EQ(watch.look({.time = 100s}), Finding::none);
  EXPECT_EQ(watch.look({.time = 200s, .on_gpu = true}), Finding::none);
  EXPECT_EQ(watch.look({.time = 209s, .on_gpu = true}), Finding::none);
  EXPECT_EQ(watch.look({.time = 210s, .on_gpu = true}), Finding::time_is_up);
}

TEST(BatchWatch, NoTrialPassesWithinFifteenSecondsOfAFailedAllocation) {
  Watch watch(10s);
  EXPECT_EQ(watch.look({.time = 100s, .on_gpu = true}), Finding::none);
  for (const Moment time : {109s, 110s, 123s}) {
    EXPECT_EQ(watch.look({.time = time, .on_gpu = true, .failures = {1}}), Finding::none);
  }
  EXPECT_EQ(watch.look({.time = 124s, .on_gpu = true, .failures = {1}}), Finding::time_is_up);
}

TEST(BatchWatch, APatientAllocatorGetsTimeToFail) {
  Watch watch(10s);
  const auto at = [&](Moment time) {
    return watch.look(
        {.time = time, .on_gpu = true, .allocator = Allocator::retries_after_refusal});
  };
  EXPECT_EQ(at(100s), Finding::none);
  EXPECT_EQ(at(124s), Finding::none);
  EXPECT_EQ(at(125s), Finding::time_is_up);
}

TEST(BatchWatch, EndlessFailuresEndATimedTrial) {
  Watch watch(10s);
  const auto at = [&](uint64_t second) {
    return watch.look({.time = second * 1s, .on_gpu = true, .failures = {second}});
  };
  for (uint64_t second = 100; second < 170; ++second) {
    EXPECT_EQ(at(second), Finding::none);
  }
  EXPECT_EQ(at(170), Finding::always_failing);
}

TEST(BatchWatch, ATrialThatDoesNothingAfterAFailedAllocationIsStuck) {
  Watch watch(k_never);
  const auto at = [&](Moment time, Moment last_active) {
    return watch.look({time, true, last_active, {.count = 1, .standing = true}});
  };
  EXPECT_EQ(at(100s, 100s), Finding::none);
  EXPECT_EQ(at(120s, 119s), Finding::none);
  EXPECT_EQ(at(134s, 119s), Finding::stuck);
}

}  // namespace
}  // namespace gpuseat::batch
