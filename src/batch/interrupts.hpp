#pragma once

#include <csignal>

#include "core/units.hpp"

namespace gpuseat::batch {

struct Interrupted {
  int signal;

  // So that a calling script stops too.
  [[noreturn]] void die() const;
};

// While it lives, the signals that would end this process are held back until pause(), so that a
// trial can be ended first. One that is ignored, as under nohup, stays so.
class Interrupts {
public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts() { let_through(); }

  // Returns early when a child ends. Throws Interrupted.
  void pause(Duration longest) const;

  // For a child, before exec.
  void let_through() const;

private:
  sigset_t m_held{};
  sigset_t m_before{};
};

}  // namespace gpuseat::batch
