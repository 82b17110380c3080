#pragma once

#include <string>

namespace gpuseat::batch {

// Copies a log, less the lines that hold `text`.
void copy_log_without(std::string_view text, const std::string& from, const std::string& to);

}  // namespace gpuseat::batch
