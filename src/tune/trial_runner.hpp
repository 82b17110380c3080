#pragma once

#include "job/launch.hpp"
#include "job/prepared_job.hpp"
#include "job/trial_memory.hpp"
#include "tune/search.hpp"

namespace gpuseat::tune {

// Runs the user's command in a seat, with one set of options after another.
class TrialRunner {
public:
  // `job` was prepared without tuning options. With a `marker`, steps are counted by its lines.
  TrialRunner(const PreparedJob& job, const Settings& settings, char** command, std::string marker);

  // Throws if the command cannot be executed, and Interrupted once the trial has been ended.
  Attempt run(const Choices& choices, const TrialPlan& plan, Duration limit);

private:
  struct Running;

  Launch launch_of(const Choices& choices, TrialPlan plan, const Running& running) const;
  void wait_for(Running& running, Duration limit) const;
  void show_progress(const Running& running) const;
  Problem why_unmeasured(const Running& running, int wait_status) const;

  const PreparedJob& m_job;
  const Settings& m_settings;
  char** m_command;
  std::string m_marker;
  bool m_is_quiet;
  Signals m_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  std::optional<TrialMemory> m_memory;  // none on the CPU
  std::string m_support_directory;
  TrialDirectory m_directory{"tune"};
  unsigned m_runs = 0;
};

}  // namespace gpuseat::tune
