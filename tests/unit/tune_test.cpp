#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "job/signals.hpp"
#include "tune/loss_guard.hpp"
#include "tune/search.hpp"

namespace gpuseat::tune {
namespace {

using namespace std::chrono_literals;
using Flags = std::vector<std::string>;

// From 2.3 towards `floor`, with each batch's own luck on top.
std::vector<double> losses(size_t steps, double floor, unsigned batches_seed, double luck = 0.1) {
  std::mt19937 chance(batches_seed);
  std::normal_distribution<double> noise(0, luck);
  std::vector<double> result;
  result.reserve(steps);
  for (size_t step = 0; step < steps; ++step) {
    result.push_back(floor + (2.3 - floor) * std::exp(-0.05 * double(step)) + noise(chance));
  }
  return result;
}

// A PyTorch job on a GPU, on a pretend clock.
struct ModelledJob {
  std::map<std::string, double> gains;  // by setting
  std::string crashes_with;
  std::string stops_learning_with;
  std::string gives_up_with;
  int runs_before_hang = -1;
  double noise = 0.02;
  double input_wait = 0;
  bool has_loss = true;
  int runs_before_interrupt = -1;
  Duration left = 10min;
  std::mt19937 chance{1};

  Attempt run(const Choices& choices, const TrialPlan& plan, Duration limit) {
    if (runs_before_interrupt-- == 0) {
      throw Interrupted{SIGINT};
    }
    if (!choices.empty() && runs_before_hang-- == 0) {
      left -= limit;
      return {.ran_out_of_time = true, .duration = limit};
    }
    left -= 8s;
    double speed = 10 * std::exp(std::normal_distribution<double>(0, noise)(chance));
    StepReport report{.framework = "torch",
                      .traits = {"gpu", "convolutions", "fusable_optimizer", "loader"}};
    double floor = 0.5;
    double start = 4;
    unsigned steps = plan.steps;
    for (const Choice& choice : choices) {
      if (choice.setting == crashes_with) {
        return {.failure = {"it failed"}, .duration = 8s};
      }
      speed *= gains.contains(choice.setting) ? gains[choice.setting] : 1;
      if (choice.setting == stops_learning_with) {
        floor = 2.3;
      }
      if (choice.setting == gives_up_with) {
        steps = 12;
      }
      if (choice.setting == "compile") {
        start += 30;
      }
    }
    for (unsigned step = 0; step < steps; ++step) {
      report.times.push_back(start + step / speed);
      report.waits.push_back(loader_workers_in(choices) == 0 ? input_wait / speed : 0);
    }
    if (has_loss) {
      report.losses = losses(steps, floor, 1);
    }
    return {.measurement = measure(report, plan.warm_up), .duration = 8s};
  }

  Answer tune(const Request& request = {}) {
    return find_fastest({.request = request, .tensor_cores = TensorCores::bfloat16, .cores = 8},
                        {.run = [this](const Choices& choices, const TrialPlan& plan,
                                       Duration limit) { return run(choices, plan, limit); },
                         .time_left = [this] { return left; },
                         .tell = [](const std::string&) {}});
  }
};

Trial trial_of(const Answer& answer, const std::string& setting) {
  const auto found = std::ranges::find_if(answer.trials, [&](const Trial& trial) {
    return !trial.choices.empty() && trial.choices.back().setting == setting;
  });
  return found != answer.trials.end() ? *found : Trial{};
}

TEST(Tune, KeepsWhatHelpsAndRejectsWhatCrashesOrStopsLearning) {
  ModelledJob job{
      .gains = {{"precision", 2}, {"fused_optimizer", 3}, {"channels_last", 3}, {"compile", 1.5}},
      .crashes_with = "channels_last",
      .stops_learning_with = "fused_optimizer",
      .noise = 0.002};
  const Answer answer = job.tune();
  EXPECT_EQ(as_flags(answer.choices), (Flags{"--precision", "mixed", "--compile"}));
  EXPECT_TRUE(answer.gain.low < 3.02 && answer.gain.high > 2.98 && answer.pairs >= 2);
  EXPECT_EQ(trial_of(answer, "channels_last").verdict, Verdict::failed);
  EXPECT_EQ(trial_of(answer, "fused_optimizer").verdict, Verdict::changes_results);
  EXPECT_EQ(trial_of(answer, "cudnn_benchmark").verdict, Verdict::no_gain);
  // Each step takes a sixtieth of a second less, and 30 s are to be won back.
  EXPECT_NEAR(trial_of(answer, "compile").steps_to_pay.value_or(0), 1800, 60);
}

TEST(Tune, RejectsAWinnerThatGivesUpEarlyOrHangsLater) {
  const Answer early =
      ModelledJob{.gains = {{"compile", 3}}, .gives_up_with = "compile", .noise = 0.002}.tune();
  EXPECT_EQ(trial_of(early, "compile").verdict, Verdict::failed);
  ModelledJob job{.gains = {{"precision", 3}}, .runs_before_hang = 6, .noise = 0.002};
  const Answer hung = job.tune();
  EXPECT_EQ(trial_of(hung, "precision").verdict, Verdict::failed);
  EXPECT_TRUE(hung.choices.empty() && job.left > 5min);
}

TEST(Tune, TriesWorkersFirstOnlyIfTheJobWaits) {
  ModelledJob waits{.gains = {{"loader_workers", 3}}, .input_wait = 0.7};
  EXPECT_EQ(as_flags(waits.tune().trials[1].choices), (Flags{"--loader-workers", "8"}));
  EXPECT_TRUE(trial_of(ModelledJob().tune(), "loader_workers").choices.empty());
}

TEST(Tune, LeavesTheNumbersAloneWithoutALossAndTheUsersOptionsAlways) {
  const Answer answer = ModelledJob{.input_wait = 0.5, .has_loss = false}.tune();
  ASSERT_EQ(answer.trials.size(), 2);
  EXPECT_EQ(as_flags(answer.trials[1].choices), Flags{"--tune"});
  ModelledJob job{.gains = {{"precision", 2}}};
  EXPECT_TRUE(trial_of(job.tune({.precision = Precision::full}), "precision").choices.empty());
}

TEST(Tune, ClaimsNoGainInNineteenRunsOfTwentyHoweverNoisyTheMachine) {
  for (const double noise : {0.01, 0.03, 0.1, 0.25}) {
    ModelledJob job{.noise = noise};
    int claims = 0;
    for (int round = 0; round < 400; ++round) {
      job.left = 10min;
      claims += static_cast<int>(!job.tune().choices.empty());
    }
    EXPECT_LE(claims, 20) << noise;
  }
}

TEST(Tune, FindsAModestGainAndItsRangeHoldsIt) {
  ModelledJob job{.gains = {{"precision", 1.2}}, .noise = 0.03};
  int held = 0;
  for (int round = 0; round < 200; ++round) {
    job.left = 10min;
    const Gain gain = job.tune().gain;
    held += static_cast<int>(gain.low <= 1.2 && 1.2 <= gain.high);
  }
  EXPECT_GE(held, 180);
}

TEST(Tune, StaysWithinItsBudgetAndSaysWhatWasLeft) {
  ModelledJob job{.gains = {{"precision", 2}}, .left = 70s};
  const Answer answer = job.tune();
  EXPECT_GE(job.left, 0s);
  EXPECT_EQ(as_flags(answer.choices), (Flags{"--precision", "mixed"}));
  EXPECT_GE(answer.pairs, 2);
  EXPECT_EQ(answer.not_tried.back().setting, "compile");
}

TEST(Tune, AnOptionThatTheBudgetCutsOffCountsAsNotTried) {
  const Answer answer = ModelledJob{.runs_before_hang = 0, .left = 50s}.tune();
  EXPECT_EQ(trial_of(answer, "precision").verdict, Verdict::no_gain);
  EXPECT_EQ(answer.not_tried.at(0).setting, "precision");
}

TEST(Tune, AnInterruptGivesTheBestSoFarAsUnconfirmed) {
  const Answer answer = ModelledJob{.gains = {{"precision", 2}}, .runs_before_interrupt = 3}.tune();
  EXPECT_TRUE(answer.was_interrupted && answer.pairs == 0);
  EXPECT_EQ(as_flags(answer.choices), (Flags{"--precision", "mixed"}));
  EXPECT_THROW(ModelledJob{.runs_before_interrupt = 0}.tune(), Interrupted);
}

TEST(LossGuard, PassesOtherLuckAndCatchesSlowerLearning) {
  int false_alarms = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    const auto baseline = losses(30, 0.5, seed);
    false_alarms +=
        static_cast<int>(!loss_departure(baseline, baseline, losses(30, 0.5, seed + 1000)).empty());
    EXPECT_NE(loss_departure(baseline, baseline, losses(30, 0.9, seed)), "");
  }
  EXPECT_LE(false_alarms, 4);
}

TEST(LossGuard, GoesByTheBaselinesOwnSpreadAndRefusesWhatIsNotFinite) {
  const auto baseline = losses(30, 0.5, 1);
  auto trial = losses(30, 0.9, 1);
  EXPECT_EQ(loss_departure(baseline, losses(30, 0.7, 1), trial), "");
  trial = baseline;
  trial[27] = 10000;
  EXPECT_NE(loss_departure(baseline, baseline, trial), "");
  trial[12] = std::nan("");
  EXPECT_NE(loss_departure(baseline, baseline, trial), "");
  EXPECT_NE(loss_departure(baseline, baseline, {}), "");
}

}  // namespace
}  // namespace gpuseat::tune
