#include "seat/job_seat.hpp"

#include "core/error.hpp"
#include "handoff/execute.hpp"
#include "ledger/layout.hpp"
#include "ledger/seat_processes.hpp"
#include "prepare/frameworks.hpp"
#include "prepare/preload.hpp"
#include "prepare/reach.hpp"
#include "ranks/prepare_ranks.hpp"
#include "tune/tune.hpp"

namespace gpuseat {
namespace {

Preload preload_for(const Occupant& occupant) {
  return occupant.has_shim ? find_preload()
                           : Preload{.problem = "that takes 'gpuseat run --memory'"};
}

// Ranks that a script starts by itself often have no count to divide by.
std::optional<LocalRank> rank_if_known(const Request& request) {
  try {
    return request.alone ? std::nullopt : local_rank();
  } catch (const RequestError&) {
    return std::nullopt;
  }
}

}  // namespace

JobSeat::JobSeat(const Request& request, Mode mode, const Occupant& occupant,
                 const ClaimListener& listener) {
  seat(request, mode, occupant, listener);
  tune(request, occupant, listener);
}

void JobSeat::tune(const Request& request, const Occupant& occupant,
                   const ClaimListener& listener) {
  if (!request.wants_tuning()) {
    return;
  }
  tune_job({.request = request,
            .probe = m_claim ? &*m_probe : nullptr,
            .claim = claim(),
            .rank = rank_if_known(request),
            .command = occupant.command,
            .support_directory = preload_for(occupant).directory,
            .listener = listener},
           m_environment);
}

void JobSeat::seat(const Request& request, Mode mode, const Occupant& occupant,
                   const ClaimListener& listener) {
  try {
    if (!request.cpu) {
      m_probe.emplace();
      m_ledger.emplace(request.ledger_directory);
      mode == Mode::claim ? take_seat(request, occupant, listener) : preview(request, listener);
      return;
    }
  } catch (const NoGpuError& error) {
    if (!request.or_cpu) {
      throw;
    }
    listener.notice(fmt::format("running on the CPU: {}", error.what()));
  }
  m_environment = cpu_environment();
}

void JobSeat::preview(const Request& request, const ClaimListener& listener) {
  m_claim.emplace(preview_seat(request, *m_probe, *m_ledger, listener));
  m_environment = gpu_environment(request, m_probe->machine(), *m_claim);
  if (request.memory) {
    listener.notice("with env, --memory is not enforced and reserves nothing; run does both");
  }
  if (request.per_rank.value_or(false)) {
    listener.notice("with env, --per-rank does nothing; run and hold apply it");
  }
}

void JobSeat::take_seat(const Request& request, const Occupant& occupant,
                        const ClaimListener& listener) {
  char* const* command = occupant.command;
  const Preload preload = preload_for(occupant);
  std::string uncapped = preload.problem;
  if (uncapped.empty() && command != nullptr) {
    uncapped = why_preload_misses(command);
  }
  const Cap cap = occupant.limits_its_frameworks           ? Cap::framework
                  : uncapped.empty() && command != nullptr ? Cap::hard
                                                           : Cap::none;
  m_ledger->act_for(occupant.process);
  if (auto rank = occupant.may_be_rank && !request.alone ? local_rank() : std::nullopt;
      rank && rank->count > 1) {
    m_joint.emplace(std::move(*rank), *m_probe, *m_ledger, listener);
  }
  m_claim.emplace(m_joint ? m_joint->claim(request, cap)
                          : claim_seat(request, cap, *m_probe, *m_ledger, listener));
  const Seat& seat = m_claim->seat;

  m_environment = gpu_environment(request, m_probe->machine(), *m_claim);
  add_seat(m_environment, request, *m_claim);
  const std::vector<Device> sliced = seat.is_slice() ? describe_devices() : std::vector<Device>{};
  if (preload.problem.empty()) {
    add_preload(m_environment, preload);
    size_frameworks(m_environment, seat, sliced, preload.directory);
  }
  prepare_ranks({.request = request,
                 .claim = *m_claim,
                 .joint = m_joint ? &*m_joint : nullptr,
                 .command = command,
                 .support_directory = preload.directory,
                 .listener = listener},
                m_environment);
  if (!seat.is_slice()) {
    if (!preload.problem.empty() && occupant.has_shim) {
      listener.notice("workers that outlive the job will not keep its seat: " + preload.problem);
    }
    return;
  }
  if (!uncapped.empty()) {
    listener.notice(std::string(k_uncapped_notice) + uncapped);
  } else if (const Bytes context = expected_context(seat, sliced[0]);
             seat.shares[0].bytes < context) {
    listener.notice(fmt::format(
        "CUDA cannot start in {}, as a context on this card counts for {}; ask for more --memory",
        format_size(seat.shares[0].bytes), format_size(context)));
  }
}

void JobSeat::become(char** command, std::optional<layout::Mark> escape) {
  close_driver();
  m_environment.apply();
  File guard;
  if (m_claim) {
    leave_open_across_exec(m_claim->publication->descriptor());
    guard = m_claim->publication->directory().guard_from_cleaner();
    leave_open_across_exec(guard.get());
    if (escape) {
      handoff::mark_own_seat(*escape);
    }
  }
  if (m_joint) {
    leave_open_across_exec(m_joint->descriptor());
  }
  throw CannotExecute{handoff::execute(command)};
}

std::vector<Device> JobSeat::describe_devices() {
  std::vector<Device> devices;
  for (const DeviceId id : m_claim ? m_claim->devices : std::vector<DeviceId>{}) {
    m_probe->learn(id, fact::k_name | fact::k_compute_capability | fact::k_size);
    devices.push_back(m_probe->machine().devices[id]);
  }
  return devices;
}

}  // namespace gpuseat
