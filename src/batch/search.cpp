#include "batch/search.hpp"

#include <algorithm>

namespace gpuseat::batch {
namespace {

// Batch normalisation cannot train on one sample.
constexpr BatchSize k_first_size = 2;
constexpr BatchSize k_largest_second_size = 128;
constexpr BatchSize k_flat_jump = 16;
constexpr BatchSize k_trusted_jump = 32;
constexpr BatchSize k_longest_jump = 256;
// A doubling pool can hide thousands of samples, but not this many.
constexpr BatchSize k_flat_size = BatchSize{1} << 20;

}  // namespace

Search::Search(const Sizes& sizes, std::vector<Bytes> limits)
    : m_sizes(sizes),
      m_limits(std::move(limits)),
      m_curves(m_limits.size()),
      m_bracket{0, sizes.last() + 1},
      m_next(std::min(sizes.above(k_first_size - 1), sizes.last())) {}

void Search::record(const Trial& trial) {
  m_trials.push_back(trial);
  if (trial.fits) {
    m_knows_needs &= !trial.needs.empty();
    if (prediction().value_or(trial.size) < m_sizes.step_up(m_bracket.fits)) {
      m_stride = std::min<size_t>(3 * m_stride, 1000);
    }
    m_confirmed = was_predicted(trial);
    m_bracket.fits = trial.size;
    for (size_t card = 0; card < m_curves.size(); ++card) {
      m_curves[card].add(trial.size, trial.demands()[card]);
    }
  } else {
    m_bracket.too_large = trial.size;
  }
  m_pooled = std::ranges::any_of(
      m_trials, [this](const Trial& each) { return each.pooled && (each.fits || !m_knows_needs); });
  if (is_over()) {
    m_next.reset();
    return;
  }
  const BatchSize size = std::clamp(m_sizes.at_most(guess()), m_sizes.step_up(m_bracket.fits),
                                    m_sizes.at_most(m_bracket.too_large - 1));
  m_next = safeguard(size, m_sizes, m_bracket, m_trials.size());
}

std::optional<BatchSize> Search::prediction() const {
  std::optional<BatchSize> least;
  for (size_t card = 0; card < m_curves.size(); ++card) {
    if (const auto size = m_curves[card].largest_within(m_limits[card])) {
      least = std::min(*size, least.value_or(*size));
    }
  }
  return least;
}

bool Search::was_predicted(const Trial& trial) const {
  const size_t card = tightest_card(trial);
  if (m_curves[card].points() < 2) {
    return false;
  }
  const auto limit = double(m_limits[card]);
  const auto peak = double(trial.demands()[card]);
  const double predicted = m_curves[card].predict(trial.size);
  // A program that ends up at the very limit may simply take whatever is there.
  return std::max(peak - predicted, predicted - peak) <= 0.05 * limit && peak < 0.998 * limit;
}

BatchSize Search::flat_since(double growth) const {
  BatchSize size = 0;
  for (const Curve& curve : m_curves) {
    size = std::max(size, curve.flat_since(growth));
  }
  return size;
}

bool Search::stays_flat() const {
  const BatchSize size = m_bracket.fits;
  if (has_failure() || size == 0) {
    return false;
  }
  if (m_sizes.max) {
    return size == m_sizes.last() && !m_pooled && flat_since() == m_trials[0].size &&
           size >= k_flat_jump * m_trials[0].size;
  }
  return size == m_sizes.last() ||
         (size >= k_flat_size && size >= k_longest_jump * flat_since(k_flat_growth));
}

bool Search::is_over() const {
  const BatchSize step = m_sizes.step_up(m_bracket.fits);
  // Only a failure shows where a pool's room ends.
  const bool is_full = m_confirmed && !m_pooled && prediction().value_or(step) < step;
  return step >= m_bracket.too_large || is_full || stays_flat();
}

Search::Outcome Search::outcome() const {
  if (m_bracket.fits == 0) {
    return Outcome::nothing_fits;
  }
  return stays_flat() ? Outcome::flat : Outcome::found;
}

BatchSize Search::guess() const {
  const std::vector<BatchSize> steps = m_sizes.steps(m_bracket.fits, m_bracket.too_large);
  const BatchSize middle = steps[steps.size() / 2];
  const auto predicted = prediction();
  if (!predicted) {
    if (has_failure()) {
      return middle;
    }
    return m_curves[0].points() == 1 ? guess_from_one_point() : k_flat_jump * m_bracket.fits;
  }
  if (*predicted < steps[1]) {
    return steps[std::min(m_stride, has_failure() ? steps.size() / 2 : steps.size() - 1)];
  }
  if (has_failure() && *predicted >= m_bracket.too_large) {
    return guess_below_failure(steps);
  }
  return aim_at(*predicted);
}

// The peaks were too hopeful. At first they are taken to be not far off.
BatchSize Search::guess_below_failure(const std::vector<BatchSize>& steps) const {
  const BatchSize middle = steps[steps.size() / 2];
  if (!m_knows_needs) {
    const bool failed_twice = !m_trials.back().fits && !m_trials[m_trials.size() - 2].fits;
    return failed_twice ? middle : steps[steps.size() * 4 / 5];
  }
  // Gaps in the pool have cost the difference: mostly one step, and seldom many.
  BatchSize size = m_bracket.too_large;
  const auto failures = std::ranges::count(m_trials, false, &Trial::fits);
  for (auto step = 0; step < (1 << std::min<ptrdiff_t>(failures - 1, 8)); ++step) {
    size = m_sizes.step_down(size);
  }
  return std::max(size, middle);
}

// Were no memory fixed, this would be four times too large. Most of the first peak is fixed.
BatchSize Search::guess_from_one_point() const {
  const Trial& first = m_trials.front();
  const size_t card = tightest_card(first);
  const double room = double(m_limits[card]) / double(std::max(first.demands()[card], k_mib));
  const auto size = static_cast<BatchSize>(std::min(4 * room, 1e3) * double(first.size));
  return std::min(size, std::max(k_largest_second_size, 8 * first.size));
}

// A little short of it, since a fit teaches more than a failure. From afar, well short.
BatchSize Search::aim_at(BatchSize predicted) const {
  if (predicted > k_trusted_jump * m_bracket.fits) {
    return std::min(predicted / 3, k_longest_jump * m_bracket.fits);
  }
  if (predicted >= m_sizes.last()) {
    return predicted;
  }
  // Needs leave out a pool's gaps, so the lowest size that would end the search is the best bet.
  const BatchSize margin = predicted / (m_knows_needs ? 23 : 40);
  return std::min(m_sizes.above(predicted - margin - 1), predicted);
}

size_t Search::tightest_card(const Trial& trial) const {
  const auto share = [&](size_t card) {
    return double(trial.demands()[card]) / double(m_limits[card]);
  };
  size_t tightest = 0;
  for (size_t card = 1; card < trial.peaks.size(); ++card) {
    if (share(card) > share(tightest)) {
      tightest = card;
    }
  }
  return tightest;
}

std::optional<Line> Search::line() const {
  if (m_curves[0].points() < 2) {
    return std::nullopt;
  }
  return m_curves[tightest_card(*std::ranges::find(m_trials, m_bracket.fits, &Trial::size))].line();
}

}  // namespace gpuseat::batch
