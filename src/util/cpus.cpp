#include "util/cpus.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "util/system.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

namespace gpuseat {
namespace {

constexpr unsigned k_most_cpus = 8192;
constexpr size_t k_longest_file = 4096;

// One cpu_set_t holds only 1024.
using Mask = std::array<cpu_set_t, k_most_cpus / CPU_SETSIZE>;

std::string read_value(const std::string& path) {
  return std::string(trim(read_file(path, k_longest_file).value_or("")));
}

// No limit is written "max" in version 2, and -1 in version 1.
std::optional<double> quota_of(const std::string& group, bool is_version_2) {
  const std::string text = is_version_2 ? read_value(group + "/cpu.max")
                                        : read_value(group + "/cpu.cfs_quota_us") + " " +
                                              read_value(group + "/cpu.cfs_period_us");
  const auto words = split(text, ' ');
  const auto quota = parse_integer<uint64_t>(words.front());
  const auto period = parse_integer<uint64_t>(words.back());
  if (words.size() != 2 || !quota || period.value_or(0) == 0) {
    return std::nullopt;
  }
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

}  // namespace

Cpus common_cpus(const Cpus& a, const Cpus& b) {
  Cpus cpus;
  std::ranges::set_intersection(a, b, std::back_inserter(cpus));
  return cpus;
}

Cpus combined_cpus(const Cpus& a, const Cpus& b) {
  Cpus cpus;
  std::ranges::set_union(a, b, std::back_inserter(cpus));
  return cpus;
}

std::string format_cpus(const Cpus& cpus) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) {
      ++last;
    }
    runs.push_back(first == last ? std::to_string(cpus[first])
                                 : fmt::format("{}-{}", cpus[first], cpus[last]));
  }
  return join(runs, ",");
}

Cpus parse_cpus(std::string_view text) {
  Cpus cpus;
  for (const std::string_view run : split(text, ',')) {
    const auto ends = split(run, '-');
    const auto first = parse_integer<unsigned>(ends.front());
    const auto last = parse_integer<unsigned>(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= k_most_cpus ||
        (!cpus.empty() && *first <= cpus.back())) {
      return {};
    }
    for (unsigned cpu = *first; cpu <= *last; ++cpu) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

Cpus allowed_cpus(pid_t process) {
  Mask mask{};
  Cpus cpus;
  if (sched_getaffinity(process, sizeof mask, mask.data()) == 0) {
    for (unsigned cpu = 0; cpu < k_most_cpus; ++cpu) {
      if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) {
        cpus.push_back(cpu);
      }
    }
  }
  return cpus;
}

void bind_to_cpus(const Cpus& cpus) {
  Mask mask{};
  for (const unsigned cpu : cpus) {
    CPU_SET_S(cpu, sizeof mask, mask.data());
  }
  sched_setaffinity(0, sizeof mask, mask.data());
}

Cores Cores::of_host(const Cpus& cpus) {
  std::map<unsigned, unsigned> first_sibling;
  for (const unsigned cpu : cpus) {
    if (first_sibling.contains(cpu)) {
      continue;
    }
    const Cpus siblings = parse_cpus(read_value(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)));
    for (const unsigned sibling : siblings) {
      first_sibling[sibling] = siblings.front();
    }
  }
  return Cores(std::move(first_sibling));
}

std::map<unsigned, Cpus> Cores::grouped(const Cpus& cpus) const {
  std::map<unsigned, Cpus> cores;
  for (const unsigned cpu : cpus) {
    const auto found = m_first_sibling.find(cpu);
    cores[found != m_first_sibling.end() ? found->second : cpu].push_back(cpu);
  }
  return cores;
}

Cpus Cores::part(const Cpus& cpus, unsigned index, unsigned parts) const {
  const auto cores = grouped(cpus);
  Cpus chosen;
  size_t position = 0;
  for (const auto& [first, siblings] : cores) {
    if (position++ * parts / cores.size() == index) {
      chosen = combined_cpus(chosen, siblings);
    }
  }
  return chosen;
}

std::optional<double> cgroup_quota(std::string_view memberships, const std::string& root) {
  std::optional<double> lowest;
  for (const std::string_view line : split(memberships, '\n')) {
    const auto fields = split(line, ':');
    const auto controllers = split(fields.size() >= 3 ? fields[1] : "none", ',');
    const bool is_version_2 = controllers[0].empty();
    if (!is_version_2 && std::ranges::count(controllers, "cpu") == 0) {
      continue;
    }
    // In a container the path may be the host's, and the group itself be mounted at the top.
    std::string_view path = line.substr(fields[0].size() + fields[1].size() + 2);
    for (bool at_top = false; !at_top; path = path.substr(0, path.rfind('/'))) {
      at_top = !path.starts_with('/');
      const auto quota = quota_of(fmt::format("{}/{}{}", root, fields[1], path), is_version_2);
      if (quota && (!lowest || *quota < *lowest)) {
        lowest = quota;
      }
    }
  }
  return lowest;
}

double usable_cores(const Cpus& cpus, const Cores& cores, const EnvironmentBlock& variables) {
  double usable = cores.count(cpus);
  const std::string memberships = read_file("/proc/self/cgroup", k_mib).value_or("");
  usable = std::min(usable, cgroup_quota(memberships, "/sys/fs/cgroup").value_or(usable));
  if (const auto allocated = parse_integer<unsigned>(variables.text("SLURM_CPUS_ON_NODE"));
      allocated && in_slurm_allocation(variables)) {
    usable = std::min<double>(usable, *allocated);
  }
  return usable;
}

unsigned threads_for(double cores) {
  constexpr double k_rounding = 0.02;  // a slice of 25% is a few bytes short of a quarter
  return std::max(static_cast<unsigned>(cores + k_rounding), 1U);
}

unsigned usable_core_count() {
  const Cpus cpus = allowed_cpus();
  return threads_for(usable_cores(cpus, Cores::of_host(cpus), EnvironmentBlock::own()));
}

}  // namespace gpuseat
