#pragma once

#include <span>
#include <vector>

#include "sweep/job.hpp"

// What shows of a job's line without a shell.
namespace gpuseat::sweep {

// Its words, less the assignments before the program. Quotes are not understood.
std::vector<std::string> apparent_words(std::string_view command);

// For the first line that would end before its work does.
std::optional<std::string> background_warning(std::span<const Job> jobs);

// For the first line that would take its job out of its seat.
std::vector<std::string> escape_warnings(std::span<const Job> jobs);

}  // namespace gpuseat::sweep
