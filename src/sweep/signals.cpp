#include "sweep/signals.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/error.hpp"

namespace gpuseat::sweep {

Signals::Signals() {
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, a child's exit status would be lost
  sigset_t taken;
  sigemptyset(&taken);
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD, SIGPIPE, SIGXFSZ}) {
    if (struct sigaction action{};
        sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      sigaddset(&taken, signal);
    }
  }
  m_file = File(signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!m_file) {
    throw Error("cannot watch for signals: {}; check 'ulimit -a'", std::strerror(errno));
  }
  sigprocmask(SIG_BLOCK, &taken, &m_original);
}

Signals::~Signals() {
  while (next() != 0) {
  }
  sigprocmask(SIG_SETMASK, &m_original, nullptr);
}

int Signals::next() const {
  signalfd_siginfo info{};
  return read(m_file.get(), &info, sizeof info) > 0 ? static_cast<int>(info.ssi_signo) : 0;
}

pid_t start_process() {
  const pid_t child = fork();
  if (child < 0) {
    throw Error("cannot start a process: {}; lower --jobs, or check 'ulimit -a'",
                std::strerror(errno));
  }
  return child;
}

}  // namespace gpuseat::sweep
