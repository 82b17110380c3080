#include "probe/ranks.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/process_tree.hpp"
#include "core/system.hpp"
#include "core/text.hpp"

namespace gpuseat {
namespace {

constexpr unsigned k_most_local_ranks = 4096;

struct Launcher {
  std::string_view name;
  const char* index;
  const char* count;
  const char* world_size;
  std::array<const char*, 2> job;
  bool job_is_unique;  // else the launcher's process tells two jobs apart
};

// Innermost first: torchrun runs under MPI or srun, and MPI's daemons under srun.
constexpr Launcher k_launchers[] = {
    {"torchrun",
     "LOCAL_RANK",
     "LOCAL_WORLD_SIZE",
     "WORLD_SIZE",
     {"MASTER_ADDR", "MASTER_PORT"},
     false},
    {"Open MPI",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"},
     false},
    {"MPICH", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_SIZE", {"PMI_PORT", "PMI_KVSNAME"}, false},
    {"srun",
     "SLURM_LOCALID",
     "SLURM_STEP_TASKS_PER_NODE",
     "SLURM_STEP_NUM_TASKS",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"},
     true},
};

[[noreturn]] void refuse(const char* name, std::string_view problem) {
  throw RequestError("{}={} {}; start the ranks with a launcher, or unset it", name,
                     environment_text(name), problem);
}

unsigned number(const char* name) {
  const auto value = parse_integer<unsigned>(environment_text(name));
  if (!value) {
    refuse(name, "is not a number");
  }
  return *value;
}

// A batch script has no step, salloc's shell has one of Slurm's reserved step numbers, and the
// shell of srun --pty is alone however many tasks were asked for.
bool in_slurm_step() {
  constexpr uint64_t k_first_reserved_step = 0xfffffff0;
  const auto step = parse_integer<uint64_t>(environment_text("SLURM_STEP_ID"));
  return step && *step < k_first_reserved_step && !environment_value("SLURM_PTY_PORT");
}

// "2(x3),1" is two tasks on each of three nodes, then one.
unsigned tasks_on_this_node(const char* name) {
  const bool is_one_node = parse_integer<unsigned>(environment_text(name)).has_value();
  uint64_t node = is_one_node ? 0 : number("SLURM_NODEID");
  for (const std::string_view run : split(environment_text(name), ',')) {
    const size_t mark = run.ends_with(')') ? run.find("(x") : std::string_view::npos;
    const auto tasks = parse_integer<unsigned>(run.substr(0, mark));
    const auto nodes = mark == std::string_view::npos
                           ? 1
                           : parse_integer<unsigned>(run.substr(mark + 2, run.size() - mark - 3));
    if (!tasks || !nodes) {
      refuse(name, "is not a list like 2(x3),1");
    }
    if (node < *nodes) {
      return *tasks;
    }
    node -= *nodes;
  }
  refuse("SLURM_NODEID", fmt::format("is past the end of {}={}", name, environment_text(name)));
}

// Whether the process was started as the same rank, as a rank's wrapper script is.
bool is_same_rank(pid_t process, const Launcher& launcher) {
  const std::string variables =
      read_file(fmt::format("/proc/{}/environ", process), size_t{4} << 20).value_or("");
  const auto assignments = split(variables, '\0');
  return std::ranges::all_of(std::array{launcher.index, launcher.count}, [&](const char* name) {
    return std::ranges::count(assignments, fmt::format("{}={}", name, environment_text(name))) > 0;
  });
}

pid_t launcher_process(const Launcher& launcher) {
  pid_t process = getppid();
  while (process > 1 && is_same_rank(process, launcher)) {
    process = parent_of(process).value_or(0);
  }
  return process;
}

std::string job_of(const Launcher& launcher) {
  return fmt::format("{} {} {} {}", launcher.name, environment_text(launcher.job[0]),
                     environment_text(launcher.job[1]),
                     launcher.job_is_unique ? 0 : launcher_process(launcher));
}

}  // namespace

std::optional<LocalRank> local_rank() {
  for (const Launcher& launcher : k_launchers) {
    const bool is_slurm = launcher.name == "srun";
    const bool has_index = !environment_text(launcher.index).empty();
    const bool has_count = !environment_text(launcher.count).empty();
    if ((!has_index && !has_count) || (is_slurm && !in_slurm_step())) {
      continue;
    }
    if (has_index != has_count) {
      refuse(has_index ? launcher.index : launcher.count,
             fmt::format("is set, but {} is not", has_index ? launcher.count : launcher.index));
    }
    LocalRank rank{.index = number(launcher.index),
                   .count = is_slurm ? tasks_on_this_node(launcher.count) : number(launcher.count),
                   .launcher = launcher.name};
    if (rank.count == 0 || rank.count > k_most_local_ranks) {
      refuse(launcher.count, "is not a number of ranks on one host");
    }
    if (rank.index >= rank.count) {
      refuse(launcher.index,
             fmt::format("is not below {}={}", launcher.count, environment_text(launcher.count)));
    }
    rank.job = job_of(launcher);
    rank.spans_hosts = parse_integer<unsigned>(environment_text(launcher.world_size)) > rank.count;
    return rank;
  }
  return std::nullopt;
}

}  // namespace gpuseat
