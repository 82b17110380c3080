#include "tune/choices.hpp"

#include <algorithm>

#include "tune/loss_guard.hpp"
#include "util/text.hpp"

namespace gpuseat::tune {
namespace {

// Twice as many each time, for as long as more of them help and the job still waits.
std::optional<Choice> more_workers(const Circumstances& circumstances, const Measurement& best,
                                   const Choices& kept) {
  constexpr unsigned k_most_workers = 16;
  const unsigned so_far = loader_workers_in(kept);
  const double worth_curing = so_far == 0 ? 0.05 : 0.15;
  if (circumstances.request.loader_workers || !best.report.traits.contains("loader") ||
      best.input_wait.value_or(0) < worth_curing || so_far >= k_most_workers) {
    return std::nullopt;
  }
  const unsigned workers = so_far == 0 ? std::clamp(circumstances.cores, 4U, 8U) : 2 * so_far;
  return Choice{"loader_workers", std::to_string(std::min(workers, k_most_workers))};
}

void add_precisions(const Circumstances& circumstances, const StepReport& job, const Choices& kept,
                    Choices& choices) {
  const bool has_switch = job.framework == "torch" || job.framework == "keras";
  if (circumstances.request.precision || !has_switch || job.traits.contains("own_precision") ||
      std::ranges::count(kept, "precision", &Choice::setting) > 0) {
    return;
  }
  if (!job.traits.contains("gpu")) {
    if (circumstances.cpu_has_bfloat16) {
      choices.push_back({"precision", "bf16"});
    }
    return;
  }
  if (circumstances.tensor_cores != TensorCores::none) {
    choices.push_back({"precision", "mixed"});
  }
  // The other frameworks use TF32 unasked.
  if (circumstances.tensor_cores == TensorCores::bfloat16 && job.framework == "torch") {
    choices.push_back({"precision", "tf32"});
  }
}

// Those that change the rounding or the random numbers, and so need a loss to be judged by.
Choices guarded_choices(const Circumstances& circumstances, const StepReport& job,
                        const Measurement& best, const Choices& kept) {
  const Request& request = circumstances.request;
  Choices choices;
  const auto add_switch = [&choices](const char* name, bool is_worth_it) {
    if (is_worth_it) {
      choices.push_back({name, "true"});
    }
  };
  if (const auto workers = more_workers(circumstances, best, kept)) {
    choices.push_back(*workers);
  }
  // Computing faster would only make it wait longer. With workers, the two overlap.
  if (best.input_wait.value_or(0) >= (loader_workers_in(kept) > 0 ? 0.3 : 0.9)) {
    return choices;
  }
  add_precisions(circumstances, job, kept, choices);
  const bool is_torch = job.framework == "torch";
  const bool convolves = is_torch && job.traits.contains("convolutions");
  add_switch("channels_last", convolves && !request.channels_last);
  add_switch("cudnn_benchmark", convolves && job.traits.contains("gpu") &&
                                    !request.cudnn_benchmark && !request.deterministic);
  add_switch("fused_optimizer",
             job.traits.contains("fusable_optimizer") && !request.fused_optimizer);
  add_switch("tune", !request.tune && !circumstances.has_every_cpu);
  // Last, as its trial is the longest. JAX compiles by itself.
  add_switch("compile", job.framework != "jax" && !job.framework.empty() &&
                            !job.traits.contains("own_compile") && !request.compile);
  return choices;
}

}  // namespace

Choices with_choice(Choices choices, const Choice& choice) {
  std::erase_if(choices, [&](const Choice& other) { return other.setting == choice.setting; });
  choices.push_back(choice);
  return choices;
}

std::vector<std::string> as_flags(const Choices& choices) {
  std::vector<std::string> flags;
  for (const auto& [name, value] : choices) {
    const Setting& setting = *find_setting(name);
    flags.push_back("--" + setting.flag());
    if (!setting.is_switch()) {
      flags.push_back(value.empty() ? "none" : value);
    } else if (value != "true") {
      flags.back() += "=" + (value.empty() ? "none" : value);
    }
  }
  return flags;
}

Request request_with(Settings settings, const Choices& choices) {
  for (const auto& [name, value] : choices) {
    settings.set(*find_setting(name), {value, Source::flag, "tune"});
  }
  return settings.request();
}

unsigned loader_workers_in(const Choices& choices) {
  const auto found = std::ranges::find(choices, "loader_workers", &Choice::setting);
  return found != choices.end() ? parse_integer<unsigned>(found->value).value_or(0) : 0;
}

bool is_tuning_setting(std::string_view name) {
  constexpr std::string_view k_names[] = {
      "tune",          "xla",           "precision",       "deterministic",
      "compile",       "channels_last", "fused_optimizer", "cudnn_benchmark",
      "loader_workers"};
  return std::ranges::count(k_names, name) > 0;
}

std::optional<Choice> next_choice(const Circumstances& circumstances, const Measurement& baseline,
                                  const Measurement& best, const Choices& kept,
                                  const Choices& tried) {
  Choices choices;
  if (can_guard(baseline.report.losses)) {
    choices = guarded_choices(circumstances, baseline.report, best, kept);
  } else if (!circumstances.request.tune) {
    choices.push_back({"tune", "true"});
  }
  for (const Choice& choice : choices) {
    if (std::ranges::count(tried, choice) == 0) {
      return choice;
    }
  }
  return std::nullopt;
}

}  // namespace gpuseat::tune
