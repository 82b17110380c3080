#pragma once

#include <csignal>

#include "core/system.hpp"

namespace gpuseat::sweep {

// While it lives, SIGINT, SIGTERM and SIGCHLD arrive through a descriptor, and a closed pipe or a
// limit on file sizes fails a write instead of killing. A signal that was ignored stays so.
class Signals {
public:
  Signals();
  ~Signals();
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;

  int descriptor() const { return m_file.get(); }

  // 0 when there are no more.
  int next() const;

  // The mask that the process had before, for a job.
  const sigset_t& original_mask() const { return m_original; }

private:
  sigset_t m_original{};
  File m_file;
};

// fork(), which throws if it fails.
pid_t start_process();

}  // namespace gpuseat::sweep
