#include "job/signals.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "util/error.hpp"

namespace gpuseat {

void Interrupted::die() const {
  std::signal(signal, SIG_DFL);
  raise(signal);
  _exit(128 + signal);  // a container's first process cannot signal itself
}

Signals::Signals(std::initializer_list<int> signals) {
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, a child's exit status would be lost
  sigset_t taken;
  sigemptyset(&taken);
  sigaddset(&taken, SIGCHLD);
  for (const int signal : signals) {
    if (struct sigaction action{};
        sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      sigaddset(&taken, signal);
    }
  }
  m_file = File(signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!m_file) {
    throw Error("cannot watch for signals: {}", std::strerror(errno))
        .with_remedy("check 'ulimit -a'");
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

void Signals::pause(Duration longest) const {
  pollfd waited{m_file.get(), POLLIN, 0};
  poll(&waited, 1, static_cast<int>(longest / std::chrono::milliseconds(1)));
  while (const int signal = next()) {
    if (signal != SIGCHLD) {
      throw Interrupted{signal};
    }
  }
}

}  // namespace gpuseat
