#pragma once

#include "prepare/environment.hpp"

// A trial is a short run of the user's own command. batch and tune run them.
namespace gpuseat {

// A private directory for trials' files. It stays only if a log is left in it.
class TrialDirectory {
public:
  // `command` is gpuseat's, and goes into the directory's name.
  explicit TrialDirectory(std::string_view command);
  TrialDirectory(const TrialDirectory&) = delete;
  TrialDirectory& operator=(const TrialDirectory&) = delete;
  ~TrialDirectory();

  std::string log_path(uint64_t number) const;
  File create_log(uint64_t number) const;

  // Where the start-up hook reports, and puts what the script saves. This empties it.
  std::string fresh_scratch() const;

  [[noreturn]] void fail() const;

private:
  void remove_scratch() const;

  std::string m_path;
};

// When the start-up hook stops a trial: once it has had `steps` steps, and has run for `least_time`
// since its warm-up. With slow steps `most_time` ends it sooner, though not within the warm-up.
struct TrialPlan {
  unsigned steps = 0;  // 0: it runs to its end, and its steps are only counted
  unsigned warm_up = 0;
  Duration least_time{};
  Duration most_time = k_never;
  bool is_seeded = false;
  bool is_harmless = false;  // what it saves goes to the scratch directory
};

// Tells the job that it is a trial, and has the start-up hook follow the plan.
void make_trial(Environment& environment, const TrialPlan& plan, const std::string& scratch,
                const std::string& support_directory);

// Throws if a launcher has started this process as one of several ranks.
void refuse_if_rank(const Request& request, std::string_view command);

// Explain's finding in a trial's log, and its fixes; else the log's last line.
std::vector<std::string> describe_failure(const std::string& log);

// "exit status 3", "signal 9, Killed".
std::string describe_exit(int wait_status);

}  // namespace gpuseat
