#pragma once

#include "tune/search.hpp"

namespace gpuseat::tune {

// A table of the trials, what they mean, and last the command to copy. `run_line` has its words.
std::string answer_text(const Answer& answer, const std::vector<std::string>& run_line);

// Fields may be added, never changed.
std::string answer_json(const Answer& answer, const std::vector<std::string>& run_line);

}  // namespace gpuseat::tune
