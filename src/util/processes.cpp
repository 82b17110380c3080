#include "util/processes.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat {

uint64_t pid_namespace() {
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

bool process_exists(pid_t pid) {
  // Unlike /proc, this also sees other users' processes under hidepid.
  return pid > 0 && (getpgid(pid) >= 0 || errno != ESRCH);
}

std::optional<uid_t> process_owner(pid_t pid) {
  struct stat status {};
  if (stat(fmt::format("/proc/{}", pid).c_str(), &status) != 0) {
    return std::nullopt;
  }
  return status.st_uid;
}

std::optional<std::string> process_command(pid_t pid) {
  std::string line = read_file(fmt::format("/proc/{}/cmdline", pid), 4096).value_or("");
  line.erase(line.find_last_not_of('\0') + 1);
  if (line.empty()) {
    return std::nullopt;
  }
  std::vector<std::string> words;
  for (const std::string_view word : split(line, '\0')) {
    words.push_back(shell_quote(word));
  }
  return join(words, " ");
}

std::optional<pid_t> parent_of(pid_t process) {
  // "pid (name) state parent ...", where the name may hold anything.
  const std::string status = read_file(fmt::format("/proc/{}/stat", process), 512).value_or("");
  const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
  return fields.size() > 2 ? parse_integer<pid_t>(fields[2]) : std::nullopt;
}

}  // namespace gpuseat
