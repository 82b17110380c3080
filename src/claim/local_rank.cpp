#include "claim/local_rank.hpp"

#include <unistd.h>

#include <algorithm>

#include "abi/launchers.hpp"
#include "util/environment_block.hpp"
#include "util/error.hpp"
#include "util/processes.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

constexpr unsigned k_most_local_ranks = 4096;

[[noreturn]] void refuse(const char* name, std::string_view problem) {
  throw request_error("{}={} {}", name, environment_text(name), problem)
      .with_remedy("start the ranks with a launcher, unset it, or add --alone");
}

unsigned number(const char* name) {
  const auto value = parse_integer<unsigned>(environment_text(name));
  if (!value) {
    refuse(name, "is not a number");
  }
  return *value;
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

bool is_this_rank(pid_t process) {
  const auto variables = EnvironmentBlock::of_process(process);
  const auto is_same = [&](const char* name) {
    return variables.find(name) == environment_value(name);
  };
  return is_same("SLURM_STEP_ID") && is_same("TORCHELASTIC_RUN_ID") &&
         std::ranges::all_of(k_launchers, is_same, &Launcher::index);
}

bool is_subshell(pid_t process) {
  const auto command = process_command(process);
  return command && command == process_command(parent_of(process).value_or(0));
}

std::string_view text_of(const char* name) {
  return name != nullptr ? environment_text(name) : "";
}

std::string job_of(const Launcher& launcher) {
  const std::string_view id = text_of(launcher.job[0]);
  return fmt::format("{} {} {}", launcher.name, text_of(launcher.job[1]),
                     id.empty() ? std::to_string(launcher_process()) : id);
}

bool is_slurm(const Launcher& launcher) {
  return std::string_view(launcher.name) == "srun";
}

LocalRank read_rank(const Launcher& launcher) {
  LocalRank rank{
      .index = number(launcher.index),
      .count = is_slurm(launcher) ? tasks_on_this_node(launcher.count) : number(launcher.count),
      .launcher = launcher.name};
  if (rank.count == 0 || rank.count > k_most_local_ranks) {
    refuse(launcher.count, "is not a number of ranks on one host");
  }
  if (rank.index >= rank.count) {
    refuse(launcher.index,
           fmt::format("is not below {}={}", launcher.count, environment_text(launcher.count)));
  }
  rank.job = rank.count > 1 ? job_of(launcher) : "";
  rank.spans_hosts = parse_integer<unsigned>(environment_text(launcher.world_size)) > rank.count;
  return rank;
}

// One variable by itself is left over from a script or an image, and means nothing.
bool is_one_of_several(const Launcher& launcher) {
  return environment_text(launcher.index) != "-1" &&
         parse_integer<unsigned>(environment_text(launcher.world_size)) > 1U;
}

}  // namespace

pid_t launcher_process() {
  pid_t process = getppid();
  while (process > 1 && (is_this_rank(process) || is_subshell(process))) {
    process = parent_of(process).value_or(0);
  }
  return process;
}

std::optional<LocalRank> local_rank() {
  std::optional<LocalRank> only_rank;
  const Launcher* half_set = nullptr;
  for (const Launcher& launcher : k_launchers) {
    if (!launcher.applies()) {
      continue;
    }
    const bool has_index = !environment_text(launcher.index).empty();
    const bool has_count = !environment_text(launcher.count).empty();
    if (has_index && has_count) {
      LocalRank rank = read_rank(launcher);
      if (rank.count > 1) {
        return rank;
      }
      rank.spans_hosts |= only_rank && only_rank->spans_hosts;
      only_rank = std::move(rank);
    } else if ((has_index || has_count) && is_one_of_several(launcher)) {
      half_set = &launcher;
    }
  }
  if (half_set != nullptr && !only_rank) {
    const bool has_index = !environment_text(half_set->index).empty();
    refuse(has_index ? half_set->index : half_set->count,
           fmt::format("is set, but {} is not", has_index ? half_set->count : half_set->index));
  }
  return only_rank;
}

std::vector<std::string> rank_variables() {
  std::vector<std::string> names;
  for (const Launcher& launcher : k_launchers) {
    if (std::ranges::count(names, launcher.index) == 0) {
      names.emplace_back(launcher.index);
    }
  }
  return names;
}

}  // namespace gpuseat
