#include "prepare/ranks.hpp"

#include "abi/seat_mask.hpp"
#include "prepare/launch_hints.hpp"
#include "prepare/rendezvous.hpp"
#include "util/ports.hpp"

namespace gpuseat {
namespace {

void show_own_card(const RankedJob& job, Environment& environment) {
  if (!job.request.per_rank.value_or(false) || job.request.alone) {
    if (environment.inherited().find(layout::k_own_card_variable)) {
      environment.set(layout::k_own_card_variable, "");  // it was a position in another seat
    }
    return;
  }
  // JAX would take the device that has the rank's number.
  environment.set_default("JAX_LOCAL_DEVICE_IDS", "0");
  if (job.joint == nullptr) {
    environment.set(layout::k_own_card_variable, layout::k_own_card_by_rank);
    return;
  }
  const Share& card = job.claim.seat.shares[job.joint->place()];
  environment.set(layout::k_own_card_variable, std::to_string(job.joint->place()));
  environment.set(layout::k_mask_variable,
                  job.claim.seat.mask_has_indices ? std::to_string(card.index) : card.uuid);
  environment.set("GPUSEAT_UUIDS", card.uuid);
}

void choose_port(const RankedJob& job, const LaunchHints& hints, Environment& environment) {
  const bool is_rank = job.joint != nullptr;
  if (hints.uses_torch_launcher && !job.support_directory.empty()) {
    // For the ways of starting torchrun that no variable reaches.
    environment.put_first("PYTHONPATH", job.support_directory + "/python");
  }
  const bool is_distributed = is_rank || hints.uses_torch_launcher || hints.local_ranks > 1U ||
                              job.claim.devices.size() > 1;
  if (!is_distributed) {
    return;
  }
  std::optional<LocalRank> rank;
  if (is_rank) {
    rank = job.joint->rank();
  } else if (!job.request.alone) {
    rank = local_rank();
  }
  if ((rank && rank->spans_hosts) || (!is_rank && hints.names_several_hosts) ||
      !may_choose_port(environment.inherited(), is_rank)) {
    return;
  }
  if (const unsigned port = is_rank ? job.joint->agree_on_port() : find_free_port()) {
    offer_port(environment, port);
  }
}

}  // namespace

void prepare_ranks(const RankedJob& job, Environment& environment) {
  show_own_card(job, environment);
  if (job.command == nullptr) {
    return;
  }
  const LaunchHints hints = launch_hints(job.command);
  choose_port(job, hints, environment);
  if (hints.local_ranks > job.claim.devices.size()) {
    job.listener.notice({crowding_problem(*hints.local_ranks, job.claim.devices.size())});
  }
}

}  // namespace gpuseat
