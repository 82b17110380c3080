#include "tune/search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "job/signals.hpp"
#include "tune/loss_guard.hpp"
#include "util/text.hpp"

namespace gpuseat::tune {
namespace {

using namespace std::chrono_literals;

constexpr unsigned k_warm_up = 5;
// A smaller gain is not worth an option, even if it is real.
constexpr double k_least_gain = 1.03;
// Runs on a busy machine differ by less than this, so one trial is enough to show a larger gain.
constexpr double k_clear_gain = 1.25;

Duration as_duration(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

// One search, with what it has measured so far.
class OptionSearch {
public:
  OptionSearch(const Circumstances& circumstances, const Bench& bench)
      : m_circumstances(circumstances), m_bench(bench) {}

  Answer run() {
    try {
      if (measure_baseline()) {
        try_options();
        confirm();
      }
    } catch (const Interrupted& interrupted) {
      if (m_answer.trials.empty() || interrupted.signal != SIGINT) {
        throw;
      }
      m_answer.was_interrupted = true;
    }
    conclude();
    return m_answer;
  }

private:
  bool measure_baseline();
  void try_options();
  Trial try_option(const Choice& choice);
  std::optional<Measurement> run_judged(Trial& trial, Duration time_left);
  double second_opinion(Trial& trial, double ratio);
  void confirm();
  bool is_settled() const;
  void conclude();
  void withdraw(Verdict verdict, const std::string& reason, const std::string& log = "");
  TrialPlan plan_for(const Choices& choices) const;
  Duration time_to_spare() const;
  Duration hung_after(const Choices& choices) const;

  const Circumstances& m_circumstances;
  const Bench& m_bench;
  Answer m_answer;
  Measurement m_baseline;
  std::vector<double> m_repeated_losses;
  Measurement m_best;       // of the answer's choices
  Duration m_trial_time{};  // of the baseline
  Duration m_longest_run{};
  bool m_has_compiled = false;
  std::vector<double> m_ratios;  // of the confirming pairs
};

// The baseline's own steps, so that every trial does the same work.
TrialPlan OptionSearch::plan_for(const Choices& choices) const {
  TrialPlan plan{.steps = static_cast<unsigned>(m_baseline.report.times.size()),
                 .warm_up = k_warm_up,
                 .most_time = as_duration(2 * m_baseline.timed_seconds) + 1s,
                 .is_seeded = true,
                 .is_harmless = true};
  // Workers deliver in rounds, and each has two batches ready when the warm-up begins.
  if (const unsigned workers = loader_workers_in(choices)) {
    const auto rounds = [workers](unsigned steps) { return (steps + workers - 1) / workers; };
    plan.warm_up = workers * std::max(rounds(k_warm_up), 2U);
    plan.steps = plan.warm_up + workers * std::max(rounds(plan.steps - k_warm_up), 3U);
  }
  return plan;
}

// Once there is something to confirm, that comes before more options.
Duration OptionSearch::time_to_spare() const {
  return m_bench.time_left() - (m_answer.choices.empty() ? 0 : 4) * m_trial_time;
}

// Only the first compilation has a reason to take much longer than the runs before it.
Duration OptionSearch::hung_after(const Choices& choices) const {
  const bool compiles_first =
      !m_has_compiled && std::ranges::count(choices, "compile", &Choice::setting) > 0;
  return compiles_first ? k_never : 4 * std::max(m_trial_time, m_longest_run) + 20s;
}

bool OptionSearch::measure_baseline() {
  const Attempt first = m_bench.run({},
                                    {.steps = 30,
                                     .warm_up = k_warm_up,
                                     .least_time = 1500ms,
                                     .most_time = m_bench.time_left() / 30,
                                     .is_seeded = true,
                                     .is_harmless = true},
                                    m_bench.time_left());
  if (!first.measurement) {
    m_answer.failure = first.failure;
    m_answer.trials.push_back(
        {.verdict = Verdict::failed, .reason = first.failure.cause, .log = first.log});
    return false;
  }
  m_best = m_baseline = *first.measurement;
  m_trial_time = first.duration;
  m_answer.has_loss = can_guard(m_baseline.report.losses);
  m_answer.trials.push_back({.reason = "the command as it is", .measurement = m_baseline});
  std::string text = fmt::format("baseline: {:.3g} steps a second", m_baseline.steps_per_second);
  if (m_baseline.input_wait) {
    text += fmt::format("; {:.0f}% of each step waits for data", 100 * *m_baseline.input_wait);
  }
  m_bench.tell(text);

  // A second run shows the loss's own spread, and has the warm caches that later trials will have.
  if (m_bench.time_left() > 6 * m_trial_time) {
    const Attempt second = m_bench.run({}, plan_for({}), m_bench.time_left());
    if (!second.measurement) {
      m_answer.failure = second.failure.after("it ran once, but not again: ");
      m_answer.trials[0].log = second.log;
      return false;
    }
    m_repeated_losses = second.measurement->report.losses;
    m_trial_time = second.duration;
    m_best.warm_up_seconds = second.measurement->warm_up_seconds;
    m_best.steps_per_second =
        std::max(m_best.steps_per_second, second.measurement->steps_per_second);
    m_answer.trials[0].measurement = m_best;
    m_baseline = m_best;
  }
  return true;
}

// Nothing, with the trial's verdict set, if it failed or its loss departed.
std::optional<Measurement> OptionSearch::run_judged(Trial& trial, Duration time_left) {
  const Duration limit = std::min(time_left, hung_after(trial.choices));
  Attempt attempt = m_bench.run(trial.choices, plan_for(trial.choices), limit);
  if (!attempt.measurement) {
    const bool budget_ran_out = attempt.ran_out_of_time && limit < hung_after(trial.choices);
    trial.verdict = budget_ran_out ? Verdict::no_gain : Verdict::failed;
    trial.reason = attempt.ran_out_of_time
                       ? "it had not finished its steps after " + format_duration(attempt.duration)
                       : attempt.failure.cause;
    trial.log = attempt.log;
    trial.ran_out_of_budget = budget_ran_out;
    return std::nullopt;
  }
  if (!trial.measurement) {
    trial.measurement = attempt.measurement;
  }
  if (const StepReport& report = attempt.measurement->report;
      !report.is_stopped && report.times.size() < m_baseline.report.times.size()) {
    trial.verdict = Verdict::failed;
    trial.reason = fmt::format("it gave up after {} steps, where the baseline took {}",
                               report.times.size(), m_baseline.report.times.size());
    return std::nullopt;
  }
  m_longest_run = std::max(m_longest_run, attempt.duration);
  if (std::string departure = loss_departure(m_baseline.report.losses, m_repeated_losses,
                                             attempt.measurement->report.losses);
      !departure.empty()) {
    trial.verdict = Verdict::changes_results;
    trial.reason = std::move(departure);
    return std::nullopt;
  }
  return attempt.measurement;
}

// For a small gain: the lower of it and that of one more pair, which is run back to back.
double OptionSearch::second_opinion(Trial& trial, double ratio) {
  const Attempt without =
      m_bench.run(m_answer.choices, plan_for(m_answer.choices), m_bench.time_left());
  const auto with = run_judged(trial, m_bench.time_left());
  if (!with || !without.measurement) {
    return 1;
  }
  return std::min(ratio, with->steps_per_second / without.measurement->steps_per_second);
}

Trial OptionSearch::try_option(const Choice& choice) {
  Trial trial{.choices = with_choice(m_answer.choices, choice), .verdict = Verdict::no_gain};
  const bool compiles = choice.setting == "compile";
  const auto measurement = run_judged(trial, time_to_spare());
  m_has_compiled |= compiles;
  if (!measurement) {
    return trial;
  }
  double ratio = measurement->steps_per_second / m_best.steps_per_second;
  if (ratio >= k_least_gain && ratio < k_clear_gain && time_to_spare() > 6 * m_trial_time) {
    ratio = second_opinion(trial, ratio);
    if (!trial.reason.empty()) {
      return trial;
    }
    trial.measurement = measurement;
    trial.measurement->steps_per_second = m_best.steps_per_second * ratio;
  }
  const char* before = m_answer.choices.empty() ? "the baseline" : "the best before it";
  trial.reason = fmt::format("{:.2f}x {}", ratio, before);
  if (compiles) {
    const double cost = std::max(measurement->warm_up_seconds - m_best.warm_up_seconds, 0.0);
    trial.start_cost_seconds = cost;
    trial.reason += "; compiling takes " + format_duration(as_duration(cost + 0.5));
    if (ratio >= k_least_gain) {
      trial.steps_to_pay = std::ceil(cost * m_best.steps_per_second / (1 - 1 / ratio));
      trial.reason += fmt::format(", and pays after {:.0f} steps", *trial.steps_to_pay);
    }
  }
  if (ratio >= k_least_gain) {
    trial.verdict = Verdict::kept;
    const double speed = m_best.steps_per_second * ratio;
    m_best = *measurement;
    m_best.steps_per_second = speed;
    m_answer.choices = trial.choices;
  }
  return trial;
}

void OptionSearch::try_options() {
  Choices tried;
  while (const auto choice =
             next_choice(m_circumstances, m_baseline, m_best, m_answer.choices, tried)) {
    tried.push_back(*choice);
    if (time_to_spare() < m_trial_time) {
      m_answer.not_tried.push_back(*choice);
      continue;
    }
    const Trial& trial = m_answer.trials.emplace_back(try_option(*choice));
    if (trial.ran_out_of_budget) {
      m_answer.not_tried.push_back(*choice);
    }
    m_bench.tell(fmt::format("{}: {}", join(as_flags({*choice}), " "), trial.reason));
  }
}

// Whether more pairs would change nothing. Two are enough only for a range that is narrow already.
bool OptionSearch::is_settled() const {
  if (m_ratios.size() < 2) {
    return false;
  }
  const Gain gain = gain_of(m_ratios);
  const bool is_narrow = gain.low >= 0.85 * gain.ratio;
  const bool is_real = gain.low >= (m_ratios.size() > 2 ? 1.01 : k_clear_gain);
  return gain.ratio < 1.01 || (is_real && (is_narrow || m_ratios.size() > 3));
}

// With fresh runs only: those that chose the winner were chosen partly for their luck.
void OptionSearch::confirm() {
  while (!m_answer.choices.empty() && m_ratios.size() < k_most_pairs && !is_settled() &&
         m_bench.time_left() > 2 * m_trial_time) {
    Trial winner{.choices = m_answer.choices};
    std::optional<Measurement> with;
    const auto run_winner = [&] { with = run_judged(winner, m_bench.time_left()); };
    // Each goes first in turn, so that a machine that is warming up favours neither.
    const bool winner_first = m_ratios.size() % 2 == 1;
    if (winner_first) {
      run_winner();
    }
    const Attempt without = m_bench.run({}, plan_for({}), m_bench.time_left());
    if (!winner_first) {
      run_winner();
    }
    if (winner.verdict == Verdict::failed || winner.verdict == Verdict::changes_results) {
      withdraw(winner.verdict, "in a second run, " + winner.reason, winner.log);
    }
    if (!with || !without.measurement) {
      return;
    }
    m_ratios.push_back(with->steps_per_second / without.measurement->steps_per_second);
    m_bench.tell(fmt::format("confirming, pair {}: {:.2f}x", m_ratios.size(), m_ratios.back()));
  }
}

void OptionSearch::withdraw(Verdict verdict, const std::string& reason, const std::string& log) {
  for (Trial& trial : m_answer.trials) {
    if (trial.verdict == Verdict::kept) {
      trial.verdict = verdict;
      trial.reason = reason;
      trial.log = log;
    }
  }
  m_answer.choices.clear();
}

void OptionSearch::conclude() {
  if (m_answer.choices.empty()) {
    return;
  }
  if (m_ratios.size() >= 2) {
    const Gain gain = gain_of(m_ratios);
    if (gain.low >= 1.01) {
      m_answer.gain = gain;
      m_answer.pairs = m_ratios.size();
      return;
    }
  }
  // Cut short, it stands only if every run that there was showed a clear gain.
  m_ratios.push_back(m_best.steps_per_second / m_baseline.steps_per_second);
  if (const double least = std::ranges::min(m_ratios); least >= k_clear_gain) {
    m_answer.gain = {least, least, least};
  } else {
    withdraw(Verdict::no_gain, "its gain was not confirmed, and may be noise");
  }
}

}  // namespace

Answer find_fastest(const Circumstances& circumstances, const Bench& bench) {
  return OptionSearch(circumstances, bench).run();
}

}  // namespace gpuseat::tune
