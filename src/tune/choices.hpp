#pragma once

#include "config/settings.hpp"
#include "gpu/tensor_cores.hpp"
#include "tune/measurement.hpp"

namespace gpuseat::tune {

// A value for one of run's settings.
struct Choice {
  std::string setting;
  std::string value;

  friend bool operator==(const Choice&, const Choice&) = default;
};
using Choices = std::vector<Choice>;

// Replaces an earlier value of the same setting.
Choices with_choice(Choices choices, const Choice& choice);
// As arguments of run: "--precision", "mixed", "--compile".
std::vector<std::string> as_flags(const Choices& choices);
Request request_with(Settings settings, const Choices& choices);
// 0 if they name none.
unsigned loader_workers_in(const Choices& choices);

// Whether it is one of the settings that tune may choose or save.
bool is_tuning_setting(std::string_view name);

// What decides which options are worth a trial, besides the job.
struct Circumstances {
  Request request;                               // an option that the user has given stays as it is
  TensorCores tensor_cores = TensorCores::none;  // of the seat's weakest card
  bool cpu_has_bfloat16 = false;
  unsigned cores = 1;
  bool has_every_cpu =
      false;  // and no GPU, so that --tune would leave its thread pools as they are
};

// The option to try next on top of `kept`, the likeliest cure first; nothing if none is left.
// `best` is the measurement of `kept`, and `tried` has every option that has had its trial.
std::optional<Choice> next_choice(const Circumstances& circumstances, const Measurement& baseline,
                                  const Measurement& best, const Choices& kept,
                                  const Choices& tried);

}  // namespace gpuseat::tune
