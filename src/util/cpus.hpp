#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "util/environment_block.hpp"

// The host's processors: which of them a process may use, and for how much of the time.
namespace gpuseat {

// Logical CPUs as the kernel numbers them, in rising order.
using Cpus = std::vector<unsigned>;

Cpus common_cpus(const Cpus& a, const Cpus& b);
Cpus combined_cpus(const Cpus& a, const Cpus& b);

// As the kernel writes them: "0-3,8". Anything else parses as none.
std::string format_cpus(const Cpus& cpus);
Cpus parse_cpus(std::string_view text);

// A process's affinity, by default this one's; none if it cannot be read.
Cpus allowed_cpus(pid_t process = 0);

// For the calling thread. It is only for speed, so failure is ignored.
void bind_to_cpus(const Cpus& cpus);

// Knows which CPUs are hyperthreads of one core.
class Cores {
public:
  // From a CPU to its core's first. One that is not listed is a core of its own.
  explicit Cores(std::map<unsigned, unsigned> first_sibling = {})
      : m_first_sibling(std::move(first_sibling)) {}

  static Cores of_host(const Cpus& cpus);

  unsigned count(const Cpus& cpus) const { return grouped(cpus).size(); }

  // One of `parts` nearly equal sets of whole cores.
  Cpus part(const Cpus& cpus, unsigned index, unsigned parts) const;

private:
  std::map<unsigned, Cpus> grouped(const Cpus& cpus) const;

  std::map<unsigned, unsigned> m_first_sibling;
};

// The lowest CPU quota, in cores, of a process's cgroups and their ancestors, in either version.
// `memberships` is the text of /proc/PID/cgroup, and `root` where the hierarchies are mounted.
std::optional<double> cgroup_quota(std::string_view memberships, const std::string& root);

// How many cores' worth of time this process can get on `cpus`: hyperthreads count as one core, and
// a cgroup's quota and a Slurm allocation lower it.
double usable_cores(const Cpus& cpus, const Cores& cores, const EnvironmentBlock& variables);
// The whole threads or jobs that keep `cores` busy; at least one.
unsigned threads_for(double cores);
// threads_for() all the cores that this process can use.
unsigned usable_core_count();

}  // namespace gpuseat
