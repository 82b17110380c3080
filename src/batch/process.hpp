#pragma once

#include <functional>

#include "core/system.hpp"

namespace gpuseat::batch {

// A command and all that it starts, none of which outlives this object or this process.
//
// A keeper process stands between. It ends the whole tree when the command exits, or when its pipe
// from this process closes, which even SIGKILL brings about. SIGCHLD must be blocked.
class ProcessTree {
public:
  // `execute` runs in the command's process, with no terminal and no input, and its output going
  // to `log`. It returns only if exec has failed, with errno set.
  ProcessTree(const std::function<void()>& execute, const File& log);
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree();

  // Whether the command has exited, and the rest of the tree has been ended.
  bool has_ended();

  // Throws if a process would not die.
  void end();

  // These are known once the command has ended by itself.
  int wait_status() const { return m_report->wait_status; }
  int exec_error() const { return m_report->exec_error; }

private:
  struct Report {
    int wait_status;
    int exec_error;
    bool all_ended;
  };

  [[noreturn]] void keep(const std::function<void()>& execute, const File& log, int lifeline);
  void wait_for_keeper();

  Report* m_report;  // shared with the keeper
  File m_lifeline;
  pid_t m_keeper = 0;
};

}  // namespace gpuseat::batch
