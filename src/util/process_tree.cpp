#include "util/process_tree.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <set>
#include <thread>

#include "util/processes.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

using namespace std::chrono_literals;

// A process that holds much GPU memory takes seconds to die.
constexpr Duration k_time_to_die = 60s;

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    if (const auto process = parse_integer<pid_t>(entry.path().filename().native())) {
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

void adopt_orphans() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

bool end_descendants(Duration grace) {
  return signal_until_gone(SIGTERM, grace) || signal_until_gone(SIGKILL, k_time_to_die);
}

}  // namespace gpuseat
