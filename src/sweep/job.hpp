#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/result.hpp"
#include "util/units.hpp"

namespace gpuseat::sweep {

// Made of the command and the number of equal ones above it, so it survives edits to other lines.
using JobId = uint64_t;

// How much memory a seat gave.
struct MemoryGrant {
  Bytes slice = 0;  // 0 for a whole seat
  Bytes card = 0;   // the size of its smallest card; 0 on the CPU

  friend bool operator==(const MemoryGrant&, const MemoryGrant&) = default;
};

// One attempt at a job, as it began.
struct Start {
  std::string log;   // its name in the logs directory
  int64_t time = 0;  // seconds since 1970
  std::string gpus;  // "0,2"
  MemoryGrant memory;
};

enum class State { pending, running, done, failed, interrupted };

// One line of the file, and what has become of it.
struct Job {
  JobId id = 0;
  size_t line = 0;
  std::string command;
  State state = State::pending;
  bool started_now = false;    // by this sweep
  bool found_running = false;  // from an earlier one

  // What the journal says.
  unsigned attempts = 0;
  Start start;                          // of the latest attempt
  std::optional<JobResult> result;      // likewise
  std::optional<MemoryGrant> outgrown;  // the latest that was too small

  bool ran_now() const { return started_now || found_running; }
};

using Jobs = std::vector<Job>;

}  // namespace gpuseat::sweep
