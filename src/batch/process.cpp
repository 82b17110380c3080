#include "batch/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <tuple>

#include "core/error.hpp"
#include "core/process_tree.hpp"

namespace gpuseat::batch {
namespace {

constexpr Duration k_grace = std::chrono::seconds(3);

[[noreturn]] void fail_to_start() {
  throw Error("cannot start a trial: {}; check 'ulimit -a'", std::strerror(errno));
}

// The command's wait status, or 0 if the lifeline closes first.
int wait_for(pid_t command, int lifeline) {
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  pollfd waited[] = {{lifeline, POLLIN, 0}, {signalfd(-1, &children, SFD_NONBLOCK), POLLIN, 0}};
  while (waited[0].revents == 0) {
    signalfd_siginfo signal;
    std::ignore = read(waited[1].fd, &signal, sizeof signal);
    int status = 0;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == command) {
        return status;
      }
    }
    poll(waited, 2, 1000);
  }
  return 0;
}

}  // namespace

ProcessTree::ProcessTree(const std::function<void()>& execute, const File& log)
    : m_report(static_cast<Report*>(mmap(nullptr, sizeof(Report), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  int ends[2];
  if (m_report == MAP_FAILED || pipe2(ends, O_CLOEXEC) != 0) {
    fail_to_start();
  }
  const File keepers_end(ends[0]);
  m_lifeline = File(ends[1]);
  m_keeper = fork();
  if (m_keeper < 0) {
    fail_to_start();
  }
  if (m_keeper == 0) {
    keep(execute, log, keepers_end.get());
  }
}

void ProcessTree::keep(const std::function<void()>& execute, const File& log, int lifeline) {
  // Out of reach of whatever is sent to the caller's process group.
  setsid();
  adopt_orphans();
  m_lifeline = File();
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);

  const pid_t command = fork();
  if (command == 0) {
    setpgid(0, 0);  // a script may signal its own group
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execute();
    m_report->exec_error = errno;
    _exit(1);
  }
  if (command < 0) {
    m_report->exec_error = errno;
  } else {
    m_report->wait_status = wait_for(command, lifeline);
  }
  m_report->all_ended = end_descendants(k_grace);
  _exit(0);
}

ProcessTree::~ProcessTree() {
  wait_for_keeper();
  munmap(m_report, sizeof(Report));
}

bool ProcessTree::has_ended() {
  if (m_keeper != 0 && waitpid(m_keeper, nullptr, WNOHANG) != 0) {
    m_keeper = 0;
  }
  return m_keeper == 0;
}

void ProcessTree::wait_for_keeper() {
  m_lifeline = File();
  if (m_keeper != 0) {
    TEMP_FAILURE_RETRY(waitpid(m_keeper, nullptr, 0));
    m_keeper = 0;
  }
}

void ProcessTree::end() {
  wait_for_keeper();
  if (!m_report->all_ended) {
    throw Error("a trial's processes could not all be ended; 'gpuseat status' shows what is left");
  }
}

}  // namespace gpuseat::batch
