#include "cli/driver_watchdog.hpp"

#include <unistd.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "cli/output.hpp"
#include "core/error.hpp"
#include "probe/driver_wait.hpp"

namespace gpuseat::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration k_slow = 3s;
// For a command that waits for nothing else. A healthy driver can take many seconds to start.
constexpr Duration k_hung = 30s;

}  // namespace

DriverWatchdog::DriverWatchdog(const Request& request, Task task)
    : m_task(task), m_timeout(task == Task::claim ? request.timeout : 0s), m_quiet(request.quiet) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    m_thread = std::thread([this] { watch(); });
  } catch (const std::system_error&) {
    // At the user's limit on processes the job still starts, unwatched.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

DriverWatchdog::~DriverWatchdog() {
  {
    const std::lock_guard lock(m_mutex);
    m_is_stopping = true;
  }
  m_stopping.notify_one();
  if (m_thread.joinable()) {
    m_thread.join();
  }
}

bool DriverWatchdog::is_time_up() const {
  if (m_timeout == 0s) {
    return DriverWait::in_this_call() >= k_hung;
  }
  return now() - m_start >= m_timeout && DriverWait::in_these_calls() >= k_slow;
}

void DriverWatchdog::watch() {
  std::unique_lock lock(m_mutex);
  bool may_speak = !m_quiet;
  for (Duration waited{}; !m_stopping.wait_for(lock, std::max<Duration>(k_slow - waited, 250ms),
                                               [this] { return m_is_stopping; });) {
    waited = DriverWait::in_these_calls();
    if (is_time_up()) {
      const std::string message =
          fmt::format("the NVIDIA driver has not answered for {}; run 'gpuseat doctor'",
                      format_duration(waited));
      if (m_task == Task::claim) {
        _exit(report_failure(TimeoutError("timed out: {}", message)));
      }
      _exit(report_failure(Error("{}", message)));
    }
    if (waited >= k_slow && std::exchange(may_speak, false)) {
      say("waiting for the NVIDIA driver, which is slow to answer; 'gpuseat doctor' may say why");
    }
  }
}

}  // namespace gpuseat::cli
