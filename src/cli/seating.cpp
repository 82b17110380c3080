#include "cli/seating.hpp"

#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>

#include "cli/diagnose.hpp"
#include "cli/output.hpp"
#include "core/error.hpp"
#include "prepare/reach.hpp"

namespace gpuseat::cli {
namespace {

char g_ticket_path[PATH_MAX];

void leave_line(int signal) {
  unlink(g_ticket_path);
  raise(signal);
}

// The process still dies of the signal, so that a calling script stops too. A signal that is
// ignored, as under nohup, stays so, and exec resets the others.
void leave_line_on_signals(const std::string& ticket_path) {
  g_ticket_path[ticket_path.copy(g_ticket_path, PATH_MAX - 1)] = '\0';
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
      action.sa_handler = leave_line;
      action.sa_flags = static_cast<int>(SA_RESETHAND);
      sigaction(signal, &action, nullptr);
    }
  }
}

ClaimListener terminal_listener(const Request& request, char** command) {
  ClaimListener listener{.ticket_changed = [command](const std::string& path) {
    leave_line_on_signals(path);
    // So that a typo shows at once, and not after hours in line.
    if (command != nullptr && !find_program(command[0])) {
      throw CannotExecute{ENOENT};
    }
  }};
  if (!request.quiet) {
    listener.notice = say;
  }
  return listener;
}

}  // namespace

Seating::Seating(const Request& request, Mode mode, const Occupant& occupant)
    : Seating(request, mode, occupant, DriverWatchdog(request, DriverWatchdog::Task::claim)) {}

Seating::Seating(const Request& request, Mode mode, const Occupant& occupant,
                 const DriverWatchdog& /*while_claiming*/) try
    : JobSeat(request, mode, occupant, terminal_listener(request, occupant.command)) {
} catch (const NoGpuError& error) {
  throw NoGpuError("{}{}", with_doctors_cause(error.what()), k_or_cpu_hint);
}

}  // namespace gpuseat::cli
