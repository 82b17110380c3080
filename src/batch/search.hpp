#pragma once

#include "batch/curve.hpp"
#include "batch/safeguard.hpp"

namespace gpuseat::batch {

// What running at one size showed.
struct Trial {
  BatchSize size = 0;
  bool fits = false;
  std::vector<Bytes> peaks;  // by card; empty if they are not known
  // A larger size may fit in the same memory, as when the peaks are those of an allocator's pool.
  bool pooled = false;
  // By card, if the framework has told: the peak that there would be if its pool wasted nothing.
  std::vector<Bytes> needs;

  // What the search goes by.
  const std::vector<Bytes>& demands() const { return needs.empty() ? peaks : needs; }
};

// Decides which size to try next, and when to stop. It does no I/O.
class Search {
public:
  enum class Outcome { found, nothing_fits, flat };

  // Peaks that grow by less than this fraction are taken for noise.
  static constexpr double k_flat_growth = 0.02;

  // `limits` is what a trial may use on each card. `sizes` must hold at least one.
  Search(const Sizes& sizes, std::vector<Bytes> limits);

  // Nothing once the search is over.
  std::optional<BatchSize> next() const { return m_next; }

  // Takes the trial of next().
  void record(const Trial& trial);

  Outcome outcome() const;
  BatchSize largest_fit() const { return m_bracket.fits; }

  const Sizes& sizes() const { return m_sizes; }
  const std::vector<Bytes>& limits() const { return m_limits; }
  const std::vector<Trial>& trials() const { return m_trials; }

  // The card that the trial filled most.
  size_t tightest_card(const Trial& trial) const;

  // For the tightest card of the largest fit. Nothing unless two sizes have fitted.
  std::optional<Line> line() const;

  // The smallest size since which no card's peak has grown by more than this fraction.
  BatchSize flat_since(double growth = 0) const;

private:
  bool has_failure() const { return m_bracket.too_large <= m_sizes.last(); }
  std::optional<BatchSize> prediction() const;
  bool was_predicted(const Trial& trial) const;
  bool stays_flat() const;
  bool is_over() const;
  BatchSize guess() const;
  BatchSize guess_from_one_point() const;
  BatchSize guess_below_failure(const std::vector<BatchSize>& steps) const;
  BatchSize aim_at(BatchSize predicted) const;

  Sizes m_sizes;
  std::vector<Bytes> m_limits;
  std::vector<Curve> m_curves;
  std::vector<Trial> m_trials;
  Bracket m_bracket;
  std::optional<BatchSize> m_next;
  bool m_pooled = false;
  bool m_knows_needs = true;  // of every fit
  bool m_confirmed = false;   // the largest fit used about what had been predicted
  size_t m_stride = 1;        // how many steps to go past a prediction that says it is full
};

}  // namespace gpuseat::batch
