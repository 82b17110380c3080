#pragma once

#include <functional>
#include <string>

#include "batch/sizes.hpp"
#include "util/units.hpp"

namespace gpuseat::batch {

struct Options {
  Sizes sizes;
  Size headroom;
  Duration trial_time = k_never;
  unsigned trial_steps = 0;  // 0: a trial is not ended by its steps
};

// `given` has a flag's value, by its name. Throws a request error unless they leave a size to try.
Options parse_options(const std::function<std::optional<std::string>(std::string_view)>& given);

}  // namespace gpuseat::batch
