#include "batch/interrupts.hpp"

#include <unistd.h>

namespace gpuseat::batch {

void Interrupted::die() const {
  std::signal(signal, SIG_DFL);
  raise(signal);
  _exit(128 + signal);  // a container's first process cannot signal itself
}

Interrupts::Interrupts() {
  std::signal(SIGCHLD, SIG_DFL);  // were it ignored, no child's status could be read
  sigemptyset(&m_held);
  sigaddset(&m_held, SIGCHLD);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    if (struct sigaction action{};
        sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      sigaddset(&m_held, signal);
    }
  }
  sigprocmask(SIG_BLOCK, &m_held, &m_before);
}

void Interrupts::pause(Duration longest) const {
  const timespec time{longest / std::chrono::seconds(1),
                      (longest % std::chrono::seconds(1)).count()};
  if (const int signal = sigtimedwait(&m_held, nullptr, &time); signal > 0 && signal != SIGCHLD) {
    throw Interrupted{signal};
  }
}

void Interrupts::let_through() const {
  sigprocmask(SIG_SETMASK, &m_before, nullptr);
}

}  // namespace gpuseat::batch
