#pragma once

#include <functional>

#include "job/trial.hpp"
#include "tune/choices.hpp"
#include "tune/gain.hpp"

namespace gpuseat::tune {

// How one run of the command went.
struct Attempt {
  std::optional<Measurement> measurement;
  Problem failure;  // if there is no measurement
  bool ran_out_of_time = false;
  std::string log;  // kept only after a failure
  Duration duration{};
};

enum class Verdict { baseline, kept, no_gain, failed, changes_results };

// A set of options, and what became of it.
struct Trial {
  Choices choices;
  Verdict verdict = Verdict::baseline;
  std::string reason;
  std::optional<Measurement> measurement;
  std::string log;
  bool ran_out_of_budget = false;
  // For --compile: how much longer the job takes to start, and the steps that win that back.
  std::optional<double> start_cost_seconds;
  std::optional<double> steps_to_pay;
};

// What tune has found. It is valid at any moment of the search.
struct Answer {
  std::vector<Trial> trials;  // the baseline first
  Choices choices;
  Gain gain;
  size_t pairs = 0;  // of alternating runs behind the gain; with none it is not confirmed
  bool has_loss = false;
  Choices not_tried;  // for lack of time
  bool was_interrupted = false;
  Problem failure;  // why the job cannot be measured
};

// What the search needs from outside, so that it does no I/O itself.
struct Bench {
  // Throws Interrupted.
  std::function<Attempt(const Choices&, const TrialPlan&, Duration limit)> run;
  std::function<Duration()> time_left;
  std::function<void(const std::string&)> tell;
};

// Measures the baseline, tries one option after another on top of those that it has kept, and
// confirms the winner against the baseline.
Answer find_fastest(const Circumstances& circumstances, const Bench& bench);

}  // namespace gpuseat::tune
