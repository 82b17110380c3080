#include "prepare/tuning/threads.hpp"

#include <fmt/core.h>

#include "abi/layout.hpp"
#include "claim/local_rank.hpp"
#include "prepare/launch_hints.hpp"
#include "prepare/tuning/core_share.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

constexpr char k_share_variable[] = "GPUSEAT_CORE_SHARE";

// MKL and OpenBLAS follow the first. Setting theirs too would beat a user's own OMP_NUM_THREADS.
void size_pools(Defaults& defaults, unsigned threads) {
  for (const char* name : {"OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"}) {
    defaults.offer(name, std::to_string(threads));
  }
  // JAX reads a user's NPROC only while this is unset.
  if (defaults.inherited("NPROC").empty()) {
    defaults.offer("PJRT_NPROC", std::to_string(threads));
  } else {
    defaults.withdraw("PJRT_NPROC");
  }
}

std::string name_of(const LocalRank& rank) {
  return fmt::format("{}-{}/{}", split(rank.launcher, ' ')[0], rank.index, rank.count);
}

// The GPUs that those cores are meant for: the machine's, or the Slurm allocation's.
size_t sharing_gpus(const Machine& machine, const Seat& seat, const EnvironmentBlock& variables) {
  size_t count = machine.card_count();
  if (in_slurm_allocation(variables)) {
    const std::string_view mask = variables.text("CUDA_VISIBLE_DEVICES");
    const auto allocated = parse_integer<size_t>(variables.text("SLURM_GPUS_ON_NODE"));
    count = std::min(count, seat.parent == 0 && !mask.empty() ? split(mask, ',').size()
                                                              : allocated.value_or(count));
  }
  return std::max<size_t>(count, 1);
}

double fraction_of_card(Probe& probe, DeviceId id, Bytes slice) {
  const std::vector<Device>& devices = probe.machine().devices;
  if (slice == 0 && !devices[id].mig_index) {
    return 1;
  }
  // Only the privileged may read the size of a card in MIG mode, so its instances are added up.
  Bytes card = 0;
  for (DeviceId part = 0; part < devices.size(); ++part) {
    if (devices[part].index == devices[id].index && !devices[part].partitioned) {
      probe.learn(part, fact::k_size);
      card += devices[part].capacity();
    }
  }
  const Bytes own = slice != 0 ? slice : devices[id].capacity();
  return card > own ? static_cast<double>(own) / static_cast<double>(card) : 1;
}

void add_uses(Probe& probe, const Seat& seat, std::vector<CardUse>& uses) {
  for (const Share& share : seat.shares) {
    if (const auto id = probe.machine().find(share.uuid)) {
      uses.push_back({probe.near_cpus(*id), fraction_of_card(probe, *id, share.bytes)});
    }
  }
}

// Under Slurm, other jobs have cores of their own.
std::vector<CardUse> neighbours(const TuningContext& context, const EnvironmentBlock& variables) {
  const Seat& own = context.claim->seat;
  std::vector<CardUse> uses;
  if (own.parent != 0 || !in_slurm_allocation(variables)) {
    for (const Seat& seat : Ledger(context.request.ledger_directory).read().seats) {
      if (seat.id != own.id && seat.parent == own.parent) {
        add_uses(*context.probe, seat, uses);
      }
    }
  }
  return uses;
}

// `outer` is the share of the tuned job that this one is nested in.
CoreShare share_of_seat(const TuningContext& context, const std::optional<CoreShare>& outer,
                        const Cpus& cpus, const Cores& cores, const EnvironmentBlock& variables) {
  const double usable = outer ? outer->threads : usable_cores(cpus, cores, variables);
  if (context.claim == nullptr) {
    return {.threads = threads_for(usable / context.cpu_jobs_at_once),
            .cores_per_gpu = outer ? outer->cores_per_gpu : 0};
  }
  const Seat& seat = context.claim->seat;
  const double per_gpu =
      outer && outer->cores_per_gpu > 0
          ? outer->cores_per_gpu
          : usable / static_cast<double>(sharing_gpus(context.probe->machine(), seat, variables));
  std::vector<CardUse> own;
  add_uses(*context.probe, seat, own);
  double gpus = 0;
  for (const CardUse& use : own) {
    gpus += use.fraction;
  }
  // Where ranks claim one by one, the job has a seat like this for each. Only a slice that they
  // have claimed together has fewer cards than ranks otherwise.
  const bool may_be_joint = context.command != nullptr || context.request.per_rank.has_value();
  if (context.rank && own.size() < context.rank->count && !(seat.is_slice() && may_be_joint)) {
    gpus *= context.rank->count;
  }
  return {.threads = threads_for(std::min(usable, per_gpu * gpus)),
          .cores_per_gpu = per_gpu,
          .near = uncrowded_cpus(own, neighbours(context, variables), per_gpu, cpus, cores)};
}

void take_binding(const Binding& binding, const Cpus& allowed, Defaults& defaults,
                  Environment& environment) {
  size_pools(defaults, binding.threads);
  if (binding.cpus != allowed) {
    environment.bind(binding.cpus);
    // TensorFlow sizes this pool by the affinity. Each level of a nested py_function blocks one of
    // its threads, so any smaller pool can hang a script. An outer job's count is the larger.
    if (defaults.inherited("TF_NUM_INTEROP_THREADS").empty()) {
      defaults.offer("TF_NUM_INTEROP_THREADS", std::to_string(allowed.size()));
    }
  }
}

// What the rank hands down is its own part, so that nothing divides the job's a second time.
void take_part_of(CoreShare share, const LocalRank& rank, const Cpus& launchers, const Cores& cores,
                  Defaults& defaults, Environment& environment) {
  const Cpus allowed = allowed_cpus();
  const Binding binding = bind_rank(share, rank.index, rank.count, allowed, launchers, cores);
  take_binding(binding, allowed, defaults, environment);
  share.threads = binding.threads;
  share.rank = name_of(rank);
  if (rank.count > 1) {
    share.near.clear();
  }
  environment.set(k_share_variable, format_core_share(share));
}

// False also if that cannot be told.
bool was_started_without(pid_t process, std::string_view variable) {
  const auto variables = EnvironmentBlock::of_process(process);
  return !variables.empty() && !variables.find(variable);
}

}  // namespace

void share_cores(const TuningContext& context, Defaults& defaults, Environment& environment) {
  const EnvironmentBlock& variables = environment.inherited();
  const auto& rank = context.rank;
  environment.set("GPUSEAT_RANK_VARIABLES", join(rank_variables(), ","));
  const auto inherited = parse_core_share(variables.text(k_share_variable));
  const bool is_nested = context.claim != nullptr
                             ? context.claim->seat.parent != 0
                             : !variables.text(layout::k_seat_variable).empty();
  const bool is_one_of_several = rank && rank->count > 1;
  const bool is_divided = is_one_of_several && inherited && inherited->rank == name_of(*rank);

  const Cpus allowed = allowed_cpus();
  const pid_t launcher = is_one_of_several ? launcher_process() : 0;
  const Cpus launchers = allowed_cpus(launcher);
  const Cpus jobs = combined_cpus(allowed, launchers);
  const Cores cores = Cores::of_host(jobs);
  CoreShare share =
      share_of_seat(context, is_nested ? inherited : std::nullopt, jobs, cores, variables);

  if (is_one_of_several && !is_divided) {
    if (rank->launcher == "torchrun" && variables.text("OMP_NUM_THREADS") == "1" &&
        was_started_without(launcher, "OMP_NUM_THREADS")) {
      defaults.adopt("OMP_NUM_THREADS");  // torchrun's stopgap, and not the user's choice
    }
    take_part_of(share, *rank, launchers, cores, defaults, environment);
    return;
  }
  share.rank = rank ? name_of(*rank) : "";
  if (is_divided) {
    share.threads = std::min(share.threads, inherited->threads);
  }
  Binding binding = bind_job(share, allowed, cores);
  share.threads = binding.threads;
  if (context.command != nullptr && is_launcher(context.command[0]) && !share.near.empty()) {
    // For ranks that the start-up hook cannot reach, assume one on each GPU.
    binding.threads = std::max<unsigned>(binding.threads / share.near.size(), 1);
  }
  take_binding(binding, allowed, defaults, environment);
  environment.set(k_share_variable, format_core_share(share));
}

void share_cores_with_rank(const LocalRank& rank, Environment& environment) {
  const auto share = parse_core_share(environment.inherited().text(k_share_variable));
  if (share && share->rank != name_of(rank)) {
    Defaults defaults(environment);
    take_part_of(*share, rank, allowed_cpus(launcher_process()), Cores::of_host(allowed_cpus()),
                 defaults, environment);
    defaults.hand_down();
  }
}

}  // namespace gpuseat
