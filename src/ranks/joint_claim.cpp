#include "ranks/joint_claim.hpp"

#include <thread>

#include "claim/waiter.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "ranks/launch_hints.hpp"
#include "ranks/rendezvous.hpp"

namespace gpuseat {
namespace {

using namespace std::chrono_literals;

// A launcher starts its ranks within moments of each other. Some may never run gpuseat.
constexpr Duration k_time_for_company = 2s;
constexpr uint64_t k_port_turn = 1;

// Under Slurm's device limits each rank's mask is "0", and only the UUIDs differ.
uint64_t view_of(const Request& request, const Machine& machine) {
  std::string text = fmt::format("{} {}", environment_text("CUDA_VISIBLE_DEVICES"),
                                 join(request.devices.names, ","));
  for (const Device& device : machine.devices) {
    text += device.uuid;
  }
  return fingerprint(text);
}

uint64_t options_of(const Request& request) {
  const Size memory = request.memory.value_or(Size{});
  return fingerprint(fmt::format(
      "{} {} {} {} {} {} {}", request.gpus.value_or(0), request.all_gpus, memory.bytes,
      memory.millionths, request.min_memory, request.model,
      format_compute_capability(request.min_compute_capability.value_or(ComputeCapability{}))));
}

bool may_differ_by_rank(const Request& request) {
  return environment_value("CUDA_VISIBLE_DEVICES") || environment_value("NVIDIA_VISIBLE_DEVICES") ||
         !request.devices.names.empty();
}

unsigned usable_devices(Request request, Probe& probe, Ledger& ledger) {
  request.gpus = 1;
  request.all_gpus = false;
  Survey survey(request, probe, ledger);
  survey.look(Waiter(ledger, request.drain_limit).ticket());
  return survey.candidates().size();
}

}  // namespace

JointClaim::JointClaim(LocalRank rank, Probe& probe, Ledger& ledger, const ClaimListener& listener)
    : m_rank(std::move(rank)),
      m_probe(probe),
      m_ledger(ledger),
      m_listener(listener),
      m_meeting(ledger, m_rank) {}

Claim JointClaim::claim(const Request& request, Cap cap) {
  const Moment deadline = now() + request.timeout;
  arrive(request);
  const unsigned usable = usable_devices(request, m_probe, m_ledger);
  // Too few cards are either a mistake or this rank's part of them, which only the others can tell.
  const bool is_in_doubt =
      usable < std::max(request.gpus.value_or(0), m_rank.count) && may_differ_by_rank(request);
  const Company company = is_in_doubt ? wait_for_company() : Company{m_rank.count, m_rank.count};
  Request joint = for_company(request, company, usable);

  // Past the deadline the rank that has the turn gives up too, unless it was stopped.
  if (!m_meeting.take_turn(m_note.view, std::max(deadline, now()) + k_patience)) {
    throw TimeoutError("timed out waiting for another rank of this job to claim its GPUs");
  }
  std::optional<Claim> claim = join_others();
  if (!claim) {
    joint.timeout = request.timeout == k_never ? k_never : std::max<Duration>(deadline - now(), 0s);
    m_probe.refresh();
    claim.emplace(claim_seat(joint, cap, m_probe, m_ledger, m_listener));
    claim->publication->share();
    if (claim->devices.size() < company.known) {
      m_listener.notice(crowding_notice(company.known, claim->devices.size()));
    }
  }
  m_note.place = free_place(claim->seat);
  m_note.seat = claim->seat.id;
  m_meeting.post(m_note);
  m_meeting.end_turn(m_note.view);
  return std::move(*claim);
}

void JointClaim::arrive(const Request& request) {
  const RankNote before = m_meeting.notes()[m_rank.index];
  m_note = {.view = view_of(request, m_probe.machine()),
            .options = options_of(request),
            .visit = before.visit + 1,
            .port = before.port};
  // The seat of an earlier command still serves, if other ranks have kept it.
  if (before.view == m_note.view && before.options == m_note.options) {
    m_note.seat = before.seat;
    m_note.place = before.place;
  }
  m_meeting.post(m_note);
}

JointClaim::Company JointClaim::wait_for_company() const {
  for (const Moment deadline = now() + k_time_for_company;; std::this_thread::sleep_for(2ms)) {
    const auto notes = m_meeting.notes();
    const unsigned alike = std::ranges::count(notes, m_note.view, &RankNote::view);
    const unsigned absent = std::ranges::count(notes, uint64_t{0}, &RankNote::view);
    if (absent == 0 || now() >= deadline) {
      return {alike, alike + absent};
    }
  }
}

Request JointClaim::for_company(Request request, Company company, unsigned usable) const {
  const bool takes_all = request.all_gpus || (!request.gpus && !request.devices.names.empty());
  unsigned gpus = takes_all ? usable : std::min(company.possible, usable);
  if (request.gpus && company.known == m_rank.count) {
    gpus = *request.gpus;
  } else if (request.gpus) {
    gpus = std::min((*request.gpus * company.possible + m_rank.count - 1) / m_rank.count, usable);
  }
  if (gpus < company.known && !request.memory) {
    refuse_crowding(company.known, gpus);
  }
  if (!takes_all) {
    request.gpus = gpus;
  }
  return request;
}

std::optional<Claim> JointClaim::join_others() {
  const auto notes = m_meeting.notes();
  for (Seat& seat : m_ledger.read().seats) {
    const auto other = std::ranges::find(notes, seat.id, &RankNote::seat);
    if (other == notes.end() || other->view != m_note.view) {
      continue;
    }
    if (other->options != m_note.options && other->visit == m_note.visit) {
      throw RequestError(
          "local ranks {} and {} ask for different seats, but a job's ranks share one; give them "
          "the same options",
          other - notes.begin(), m_rank.index);
    }
    auto publication = other->options == m_note.options ? m_ledger.join(seat) : std::nullopt;
    if (!publication) {
      continue;
    }
    Claim claim{.publication = std::move(publication)};
    for (const Share& share : seat.shares) {
      claim.devices.push_back(m_probe.machine().find(share.uuid).value());
    }
    claim.seat = std::move(seat);
    return claim;
  }
  return std::nullopt;
}

// The position that goes with the rank's number, unless ranks with other cards lie between.
unsigned JointClaim::free_place(const Seat& seat) const {
  std::vector<unsigned> ranks_at(seat.shares.size());
  const auto notes = m_meeting.notes();
  for (unsigned rank = 0; rank < notes.size(); ++rank) {
    if (rank != m_rank.index && notes[rank].seat == seat.id) {
      ++ranks_at[notes[rank].place % ranks_at.size()];
    }
  }
  const unsigned usual = m_rank.index % ranks_at.size();
  const auto emptiest = std::ranges::min_element(ranks_at);
  if (*emptiest > 0 && seat.exclusive) {
    refuse_crowding(ranks_at.size() + 1, ranks_at.size());
  }
  const bool has_all_ranks = std::ranges::count(notes, m_note.view, &RankNote::view) +
                                 std::ranges::count(notes, uint64_t{0}, &RankNote::view) ==
                             m_rank.count;
  return ranks_at[usual] == *emptiest || (has_all_ranks && !seat.exclusive)
             ? usual
             : emptiest - ranks_at.begin();
}

void JointClaim::refuse_crowding(unsigned ranks, unsigned gpus) const {
  throw RequestError(
      "{} started {} ranks here, but there {} only {} for them; start fewer, ask for more with "
      "--gpus, or let them share with --memory",
      m_rank.launcher, ranks, gpus == 1 ? "is" : "are", counted(gpus, "GPU"));
}

unsigned JointClaim::agree_on_port() {
  m_meeting.take_turn(k_port_turn, now() + k_patience);
  m_note.port = std::ranges::max(m_meeting.notes(), {}, &RankNote::port).port;
  if (m_note.port == 0) {
    m_note.port = find_free_port();
  }
  m_meeting.post(m_note);
  m_meeting.end_turn(k_port_turn);
  return m_note.port;
}

}  // namespace gpuseat
