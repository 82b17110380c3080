#pragma once

#include "sweep/job.hpp"

namespace gpuseat::sweep {

// `name` is for messages. Throws a request error if `text` is not a list of commands.
Jobs parse_jobs(std::string_view text, std::string_view name);

// "-" is standard input, which is read to its end.
Jobs read_jobs(const std::string& path);

// In the working directory, and named after the file.
std::string default_logs_directory(const std::string& path);

}  // namespace gpuseat::sweep
