#include "core/process_tree.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <memory>
#include <set>
#include <thread>

#include "core/system.hpp"
#include "core/text.hpp"

namespace gpuseat {
namespace {

using namespace std::chrono_literals;

// A process that holds much GPU memory takes seconds to die.
constexpr Duration k_time_to_die = 60s;

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  const std::unique_ptr<DIR, int (*)(DIR*)> processes(opendir("/proc"), closedir);
  while (const dirent* entry = processes ? readdir(processes.get()) : nullptr) {
    if (const auto process = parse_integer<pid_t>(entry->d_name)) {
      children.emplace(parent_of(*process).value_or(0), *process);
    }
  }
  std::vector<pid_t> found{getpid()};
  for (size_t i = 0; i < found.size(); ++i) {
    while (const auto child = children.extract(found[i])) {
      found.push_back(child.mapped());
    }
  }
  found.erase(found.begin());
  return found;
}

bool has_living_children() {
  pid_t reaped = 0;
  while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return reaped == 0;
}

// Each process is signalled once, so that a handler can do its work in peace.
bool signal_until_gone(int signal, Duration limit) {
  const Moment deadline = now() + limit;
  std::set<pid_t> signalled;
  for (Duration pause = 1ms; has_living_children(); pause = std::min<Duration>(2 * pause, 50ms)) {
    if (now() >= deadline) {
      return false;
    }
    for (const pid_t process : descendants()) {
      if (signalled.insert(process).second) {
        kill(process, signal);
        kill(process, SIGCONT);
      }
    }
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace

std::optional<pid_t> parent_of(pid_t process) {
  // "pid (name) state parent ...", where the name may hold anything.
  const std::string status = read_file(fmt::format("/proc/{}/stat", process), 512).value_or("");
  const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
  return fields.size() > 2 ? parse_integer<pid_t>(fields[2]) : std::nullopt;
}

void adopt_orphans() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

bool end_descendants(Duration grace) {
  return signal_until_gone(SIGTERM, grace) || signal_until_gone(SIGKILL, k_time_to_die);
}

}  // namespace gpuseat
