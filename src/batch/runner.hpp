#pragma once

#include "batch/logs.hpp"
#include "batch/process.hpp"
#include "batch/room.hpp"
#include "batch/search.hpp"
#include "batch/watch.hpp"
#include "prepare/environment.hpp"

namespace gpuseat::batch {

struct TrialResult {
  enum class Verdict { fits, too_large, failed, no_gpu, cannot_execute };

  Verdict verdict = Verdict::fits;
  Trial trial;
  std::string remark;  // why it is too large or in doubt, or how it failed
  std::string log;     // empty once it is deleted
  int exec_error = 0;
  bool cut_short = false;  // time was up while it had clearly less memory than the first fit
};

// Leaves out those that were cut short.
BatchSize largest_sure_fit(std::span<const TrialResult> results);

// Runs the command at one size after another, and judges each trial.
class Runner {
public:
  struct Listener {
    std::function<void(const std::string& text)> notice;
    // The line by which a log shows that the GPU ran out of memory.
    std::function<std::optional<std::string>(const std::string& path)> out_of_memory_in;
  };

  Runner(char** command, const Options& options, const Claim& claim, Environment environment,
         Listener listener);

  // What a trial may use on each card.
  const std::vector<Bytes>& limits() const { return m_room.limits(); }

  // Whether the first trial was taken to fit although a request of its was denied to the end.
  bool excused_a_denial() const { return m_excused.has_value(); }

  // Throws Interrupted, once the trial has been ended.
  TrialResult run(BatchSize size);

private:
  struct Running;

  void execute(BatchSize size, const Seat& seat) const;
  void observe(Running& running) const;
  bool log_shows_out_of_memory(const Running& running) const;
  void wait_for(Running& running, ProcessTree& processes) const;
  void judge(const Running& running, int wait_status, TrialResult& result);
  void compare_with_first_fit(const Running& running, TrialResult& result);

  char** m_command;
  Duration m_trial_time;
  Environment m_environment;
  Listener m_listener;
  Interrupts m_interrupts;
  Room m_room;
  std::string m_support_directory;
  LogDirectory m_logs;
  bool m_is_first = true;
  std::optional<Trial> m_first_fit;
  std::optional<Bytes> m_excused;  // the size of that request
};

}  // namespace gpuseat::batch
