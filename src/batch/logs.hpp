#pragma once

#include <string>

#include "batch/sizes.hpp"
#include "util/system.hpp"

namespace gpuseat::batch {

// A private directory for the trials' output. It stays only if something is left in it.
class LogDirectory {
public:
  LogDirectory();
  LogDirectory(const LogDirectory&) = delete;
  LogDirectory& operator=(const LogDirectory&) = delete;
  ~LogDirectory();

  std::string path_of(BatchSize size) const;
  File create(BatchSize size) const;

private:
  std::string m_path;
};

// Copies a log, less the lines that hold `text`.
void copy_log_without(std::string_view text, const std::string& from, const std::string& to);

}  // namespace gpuseat::batch
