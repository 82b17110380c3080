#pragma once

#include "batch/interrupts.hpp"
#include "batch/logs.hpp"
#include "batch/options.hpp"
#include "batch/process.hpp"
#include "batch/search.hpp"
#include "batch/watch.hpp"
#include "prepare/environment.hpp"

namespace gpuseat::batch {

struct TrialResult {
  enum class Verdict { fits, too_large, failed, no_gpu, cannot_execute };

  Verdict verdict = Verdict::fits;
  Trial trial;
  std::string remark;  // why it is too large, or how it failed
  std::string log;     // empty once it is deleted
  int exec_error = 0;
};

// Runs the command at one size after another. Each trial has a seat of its own inside the claim,
// which gives it the lower cap, and counts that start from nothing.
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
  const std::vector<Bytes>& limits() const { return m_limits; }

  // Whether the first trial was taken to fit although a request of its was denied to the end.
  bool excused_a_denial() const { return m_excused.has_value(); }

  // Throws Interrupted, once the trial has been ended.
  TrialResult run(BatchSize size);

private:
  struct Running;

  const Device& device_of(const Share& share);
  Seat trial_seat() const;
  void execute(BatchSize size, const Seat& seat) const;
  void observe(Running& running) const;
  bool log_shows_out_of_memory(const Running& running) const;
  void wait_for(Running& running, ProcessTree& processes) const;
  void judge(const Running& running, int wait_status, TrialResult& result);
  std::vector<Bytes> card_use();
  void wait_for_release();

  char** m_command;
  Duration m_trial_time;
  const Seat& m_seat;
  Environment m_environment;
  Listener m_listener;
  Interrupts m_interrupts;
  Probe m_probe;
  Ledger m_ledger;
  std::vector<Bytes> m_limits;
  bool m_is_capped = true;  // else the card itself is the limit, as it will be for the real job
  std::vector<Bytes> m_use_before;
  std::string m_support_directory;
  LogDirectory m_logs;
  bool m_is_first = true;
  std::optional<Bytes> m_excused;  // the size of that request
};

}  // namespace gpuseat::batch
