#include "job/trial_memory.hpp"

#include "util/error.hpp"

namespace gpuseat {
namespace {

using namespace std::chrono_literals;

// The driver frees a dead process's memory late. A neighbour may have grown, so no wait is long.
constexpr Duration k_longest_wait = 2s;

bool is_within(const std::vector<Bytes>& use, const std::vector<Bytes>& bound) {
  return std::ranges::equal(use, bound, [](Bytes a, Bytes b) { return a <= b + 16 * k_mib; });
}

}  // namespace

std::vector<Bytes> limits_within(const std::vector<Bytes>& memory, Size headroom) {
  std::vector<Bytes> limits;
  for (const Bytes all : memory) {
    if (headroom.of(all) >= all) {
      throw request_error("--headroom leaves nothing of the {} that there is", format_size(all))
          .with_remedy("lower it");
    }
    limits.push_back(all - headroom.of(all));
  }
  return limits;
}

TrialMemory::TrialMemory(const Claim& claim, Size headroom, const Signals& signals)
    : m_outer(claim.seat), m_signals(signals), m_ledger(claim.publication->directory().path()) {
  for (const Share& share : m_outer.shares) {
    m_devices.push_back(device_of(share));
  }
  const std::vector<Bytes> memory = is_slice() ? free_in_slice() : free_on_cards();
  if (std::ranges::count(memory, 0) > 0) {
    throw Error("the seat has no memory free")
        .with_remedy("'gpuseat status' shows what has taken it");
  }
  m_limits = limits_within(memory, headroom);
  m_is_capped = is_slice() || m_limits != memory || m_devices[0].shares_host_memory;
}

const Device& TrialMemory::device_of(const Share& share) {
  const auto id = m_probe.machine().find(share.uuid);
  if (!id) {
    throw Error("GPU {} has gone", share.index).with_remedy("run 'gpuseat doctor'");
  }
  m_probe.learn(*id, fact::k_compute_capability | fact::k_size | fact::k_memory_use);
  return m_probe.machine().devices[*id];
}

std::vector<Bytes> TrialMemory::card_use() {
  m_probe.refresh();
  std::vector<Bytes> use;
  for (const Share& share : m_outer.shares) {
    use.push_back(device_of(share).used);
  }
  return use;
}

// The seat around this one may be partly in use, as by a notebook that runs the search.
std::vector<Bytes> TrialMemory::free_in_slice() {
  std::vector<Seat> seats = m_ledger.read().seats;
  const auto parent = std::ranges::find(seats, m_outer.parent, &Seat::id);
  const bool is_in_slice = parent != seats.end() && parent->is_slice();
  if (is_in_slice) {
    m_ledger.read_processes(*parent);
  }
  std::vector<Bytes> memory;
  for (const Share& share : m_outer.shares) {
    const Usage* usage = is_in_slice ? parent->usage_of(share.uuid) : nullptr;
    const Bytes left = usage != nullptr
                           ? saturating_subtract(parent->share_of(share.uuid)->bytes, usage->now)
                           : share.bytes;
    memory.push_back(std::min(share.bytes, left));
  }
  return memory;
}

std::vector<Bytes> TrialMemory::free_on_cards() {
  const Moment deadline = now() + k_longest_wait;
  std::vector<Bytes> earlier(m_outer.shares.size());
  for (auto use = card_use();
       !(is_within(use, earlier) && is_within(earlier, use)) && now() < deadline;
       use = card_use()) {
    earlier = use;
    m_signals.pause(100ms);
  }
  std::vector<Bytes> memory;
  for (const Share& share : m_outer.shares) {
    const Device& device = device_of(share);
    memory.push_back(saturating_subtract(device.capacity(), device.used));
  }
  return memory;
}

void TrialMemory::wait_for_release() {
  const Moment deadline = now() + k_longest_wait;
  while (!m_use_before.empty() && !is_within(card_use(), m_use_before) && now() < deadline) {
    m_signals.pause(10ms);
  }
  m_use_before = card_use();
}

Publication TrialMemory::seat_trial(Seat& seat) {
  wait_for_release();
  seat = m_outer;
  seat.parent = m_outer.id;
  seat.ticket = 0;
  seat.created = now();
  seat.confirmed = true;
  if (m_is_capped) {
    seat.cap = is_slice() ? m_outer.cap : Cap::hard;
    for (size_t card = 0; card < m_limits.size(); ++card) {
      seat.shares[card].bytes = m_limits[card];
    }
  }
  return m_ledger.publish(seat);
}

}  // namespace gpuseat
