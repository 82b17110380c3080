#include "cli/seating.hpp"

#include <unistd.h>

#include <climits>
#include <csignal>

#include "cli/output.hpp"
#include "core/error.hpp"
#include "prepare/preload.hpp"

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

}  // namespace

Seating::Seating(const Request& request, Mode mode, const std::function<void()>& before_waiting) {
  ClaimListener listener{.ticket_changed = [&](const std::string& path) {
    leave_line_on_signals(path);
    if (before_waiting) {
      before_waiting();
    }
  }};
  if (!request.quiet) {
    listener.notice = say;
  }
  try {
    if (!request.cpu) {
      take_seat(request, mode, listener);
      return;
    }
  } catch (const NoGpuError& error) {
    if (!request.or_cpu) {
      throw NoGpuError("{} (or add --or-cpu to run without)", error.what());
    }
    listener.notice(fmt::format("running on the CPU: {}", error.what()));
  }
  m_environment = cpu_environment();
}

void Seating::take_seat(const Request& request, Mode mode, const ClaimListener& listener) {
  m_probe.emplace();
  m_ledger.emplace(request.ledger_directory);
  m_claim.emplace(
      (mode == Mode::claim ? claim_seat : preview_seat)(request, *m_probe, *m_ledger, listener));
  m_environment = gpu_environment(request, m_probe->machine(), *m_claim);
  if (mode == Mode::claim) {
    add_seat(m_environment, request, *m_claim);
    if (const std::string problem = add_preload(m_environment); !problem.empty()) {
      listener.notice("workers that outlive the job will not keep its seat: " + problem);
    }
  }
  if (request.memory) {
    listener.notice("--memory reserves room for the job, but the limit is not enforced");
  }
}

std::vector<Device> Seating::describe_devices() {
  std::vector<Device> devices;
  for (const DeviceId id : m_claim ? m_claim->devices : std::vector<DeviceId>{}) {
    m_probe->learn(id, fact::k_name | fact::k_compute_capability | fact::k_size);
    devices.push_back(m_probe->machine().devices[id]);
  }
  return devices;
}

}  // namespace gpuseat::cli
