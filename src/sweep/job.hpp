#pragma once

#include <optional>
#include <string>

#include "core/units.hpp"
#include "sweep/unforked.hpp"

namespace gpuseat::sweep {

// Made of the command and the number of equal ones above it, so it survives edits to other lines.
using JobId = uint64_t;

// How much memory a seat gave.
struct Ration {
  Bytes slice = 0;  // 0 for a whole seat
  Bytes card = 0;   // the size of its smallest card; 0 on the CPU

  friend bool operator==(const Ration&, const Ration&) = default;
};

struct Start {
  UnforkedString log;  // its name in the logs directory
  int64_t time = 0;    // seconds since 1970
  std::string gpus;    // "0,2"
  Ration ration;
};

struct Result {
  int status = 0;  // as a shell gives it
  std::optional<Duration> duration;
  std::optional<Bytes> peak;
  bool out_of_memory = false;
  std::string cause;  // explain's id and title, if it found one
  std::string title;
};

enum class State { pending, running, done, failed, interrupted };

struct Job {
  JobId id = 0;
  size_t line = 0;
  UnforkedString command;
  State state = State::pending;
  bool started_now = false;    // by this sweep
  bool found_running = false;  // from an earlier one

  // What the journal says.
  unsigned attempts = 0;
  Start start;                     // of the latest attempt
  std::optional<Result> result;    // likewise
  std::optional<Ration> outgrown;  // the latest that was too small

  bool ran_now() const { return started_now || found_running; }
};

using Jobs = UnforkedVector<Job>;

}  // namespace gpuseat::sweep
