#pragma once

#include <csignal>
#include <initializer_list>

#include "util/system.hpp"
#include "util/units.hpp"

namespace gpuseat {

// Thrown when a signal asks this process to end, so that its jobs can be ended first.
struct Interrupted {
  int signal;

  // Dies of the signal, so that a calling script stops too.
  [[noreturn]] void die() const;
};

// While it lives, SIGCHLD and the given signals do nothing but wait to be read from here. One that
// was ignored, as under nohup, stays so.
class Signals {
public:
  explicit Signals(std::initializer_list<int> signals);
  ~Signals();
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;

  // Readable when next() has something.
  int descriptor() const { return m_file.get(); }
  // 0 when there are no more.
  int next() const;
  // Returns early when a child ends. Throws Interrupted for any other signal.
  void pause(Duration longest) const;

  // The mask that the process had before, for a job.
  const sigset_t& original_mask() const { return m_original; }

private:
  sigset_t m_original{};
  File m_file;
};

}  // namespace gpuseat
