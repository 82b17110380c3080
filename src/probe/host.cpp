#include "probe/host.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>

#include "core/system.hpp"
#include "core/text.hpp"

namespace gpuseat {
namespace {

std::optional<Bytes> meminfo_field(std::string_view meminfo, std::string_view name) {
  for (const std::string_view line : split(meminfo, '\n')) {
    // A NUMA node's lines start with its number.
    if (const size_t start = line.find(name); start != std::string_view::npos) {
      const auto kibibytes =
          parse_integer<Bytes>(split(trim(line.substr(start + name.size())), ' ')[0]);
      return kibibytes ? std::optional(*kibibytes * 1024) : std::nullopt;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<HostMemory> read_host_memory() {
  const std::string meminfo = read_file("/proc/meminfo", 4096).value_or("");
  const auto total = meminfo_field(meminfo, "MemTotal:");
  const auto available = meminfo_field(meminfo, "MemAvailable:");
  return total && available ? std::optional(HostMemory{*total, *available}) : std::nullopt;
}

std::optional<Bytes> read_file_cache(unsigned node) {
  const std::string meminfo =
      read_file(fmt::format("/sys/devices/system/node/node{}/meminfo", node), 4096).value_or("");
  const auto active = meminfo_field(meminfo, "Active(file):");
  const auto inactive = meminfo_field(meminfo, "Inactive(file):");
  return active && inactive ? std::optional(*active + *inactive) : std::nullopt;
}

bool is_wsl() {
  utsname system{};
  uname(&system);
  return lowercase(system.release).find("microsoft") != std::string::npos ||
         !environment_text("WSL_DISTRO_NAME").empty();
}

bool uses_mps() {
  return !environment_text("CUDA_MPS_PIPE_DIRECTORY").empty() || file_exists("/tmp/nvidia-mps");
}

bool in_slurm_allocation() {
  return !environment_text("SLURM_JOB_ID").empty();
}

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

std::string first_environment(pid_t process) {
  return read_file(fmt::format("/proc/{}/environ", process), 4 * k_mib).value_or("");
}

std::optional<std::string_view> value_in(std::string_view environment, std::string_view name) {
  for (const std::string_view assignment : split(environment, '\0')) {
    if (assignment.starts_with(name) && assignment.substr(name.size()).starts_with('=')) {
      return assignment.substr(name.size() + 1);
    }
  }
  return std::nullopt;
}

}  // namespace gpuseat
