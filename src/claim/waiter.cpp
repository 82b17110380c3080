#include "claim/waiter.hpp"

#include <unistd.h>

#include "place/placement.hpp"

namespace gpuseat {
namespace {

using namespace std::chrono_literals;

constexpr Duration k_shortest_poll = 500ms;
constexpr Duration k_longest_poll = 30s;
constexpr Duration k_follower_sleep = 5s;
// Polling stretches so that it takes about one part in this many of a core.
constexpr int k_poll_budget = 400;
// The driver frees a dead process's memory a moment after the kernel frees its seat.
constexpr Duration k_first_settling_poll = 4ms;
// Once one job has passed a draining waiter, others that fit get this long to go with it.
constexpr Duration k_passing_time = 1s;

}  // namespace

Waiter::Waiter(Ledger& ledger, Duration drain_limit) : m_ledger(ledger), m_next_hold(drain_limit) {
  m_ticket.id = random_id();
  m_ticket.uid = geteuid();
  m_ticket.created = now();
}

bool Waiter::join_line() {
  if (m_publication && m_published.demand == m_ticket.demand &&
      m_published.parent == m_ticket.parent) {
    return false;
  }
  m_ticket.due = now();
  Publication publication = m_ledger.publish(m_ticket);
  m_publication.emplace(std::move(publication));
  m_published = m_ticket;
  return true;
}

void Waiter::sleep(const Survey& survey, Duration look_cost, Moment deadline) {
  if (!m_watcher) {
    m_watcher.emplace(m_ledger);
  }
  if (const Ticket* leader = survey.verdict().leader) {
    sleep_behind(*leader, deadline);
  } else {
    sleep_in_front(survey, look_cost, deadline);
  }
}

// Reads neither the driver nor the ledger, only whether the leader still responds.
void Waiter::sleep_behind(const Ticket& leader, Moment deadline) {
  m_watcher->watch(file_name(leader));
  std::optional<Ticket> latest = leader;
  while (latest && !is_stalled(*latest, now()) && now() < deadline &&
         !sleep_until(std::min({now() + k_follower_sleep, latest->due + k_patience, deadline}))) {
    latest = m_ledger.reread(leader);
  }
}

void Waiter::sleep_in_front(const Survey& survey, Duration look_cost, Moment deadline) {
  advance_hold(survey);
  const Moment looked = survey.queue().now;
  Moment wake = std::min(
      {looked + poll_interval(survey, look_cost), deadline, track_unclaimed_grants(survey)});
  for (const Seat& seat : survey.contents().seats) {
    if (scope_of(seat, survey.contents().seats) == m_ticket.parent) {
      m_watcher->watch(file_name(seat));
    }
  }
  for (const Verdict& verdict : survey.verdicts()) {
    if (verdict.ticket != &m_ticket && !verdict.devices.empty()) {
      m_watcher->watch(file_name(*verdict.ticket));
      if (verdict.ticket->hold_until > looked) {
        wake = std::min(wake, verdict.ticket->hold_until);
      }
    }
  }
  if (survey.board().holdings(m_ticket.uid) > 0) {
    m_ticket.user_seated_until = wake;
  }
  if (sleep_until(wake)) {
    m_settling = k_first_settling_poll;
  }
}

// A hold runs for drain_limit. The cards then stay open until somebody has taken one, and the
// next hold is twice as long, so the machine is not idled and the waiter is not starved.
void Waiter::advance_hold(const Survey& survey) {
  const auto start_hold = [this](Moment from) {
    m_ticket.hold_from = from;
    m_ticket.hold_until = std::min(from + m_next_hold, k_never - 1ns);
    m_next_hold = std::clamp<Duration>(2 * m_next_hold, 1s, k_never);
  };
  if (m_ticket.hold_until == k_never) {
    if (!survey.verdict().devices.empty()) {
      start_hold(survey.queue().now);
    }
    return;
  }
  const auto has_passed = [&](const Seat& seat) {
    return seat.created >= m_ticket.hold_until && seat.created <= survey.queue().now &&
           seat.parent == m_ticket.parent &&
           std::ranges::any_of(seat.shares, [&](const Share& share) {
             return find_share(m_ticket.demand.candidates, share.uuid) != nullptr;
           });
  };
  if (std::ranges::any_of(survey.contents().seats, has_passed) ||
      std::ranges::any_of(survey.contents().ended, has_passed)) {
    start_hold(survey.queue().now + k_passing_time);
  }
}

// Passes over tickets that have left a seat unclaimed for too long, and returns when the next is.
Moment Waiter::track_unclaimed_grants(const Survey& survey) {
  const Moment looked = survey.queue().now;
  std::map<RecordId, Moment> granted_since;
  std::set<RecordId> passed_over;
  Moment next = k_never;
  for (const Verdict& verdict : survey.verdicts()) {
    const RecordId id = verdict.ticket->id;
    const auto known = m_granted_since.find(id);
    const Moment since = known != m_granted_since.end() ? known->second : looked;
    if (verdict.kind == Verdict::Kind::granted) {
      granted_since[id] = since;
      next = std::min(next, since + k_patience);
      if (looked >= since + k_patience) {
        passed_over.insert(id);
      }
    } else if (m_passed_over.contains(id) && looked < since + k_longest_poll) {
      // It gets a new chance after that, in case it is running again.
      granted_since[id] = since;
      passed_over.insert(id);
    }
  }
  m_granted_since = std::move(granted_since);
  m_passed_over = std::move(passed_over);
  return next;
}

Duration Waiter::poll_interval(const Survey& survey, Duration look_cost) {
  const auto pollers =
      std::ranges::count(survey.verdicts(), Verdict::Kind::blocked, &Verdict::kind);
  const Duration usual =
      std::clamp(look_cost * pollers * k_poll_budget, k_shortest_poll, k_longest_poll);
  const Duration settling = std::exchange(m_settling, std::min(2 * m_settling, k_never));
  const bool sees_outside_use = std::ranges::any_of(
      survey.candidates(), [&](DeviceId id) { return survey.board()[id].outside > 0; });
  return sees_outside_use ? std::min(usual, settling) : usual;
}

bool Waiter::sleep_until(Moment wake) {
  m_ticket.due = wake;
  m_publication->update(m_ticket);
  return m_watcher->wait_until(wake);
}

}  // namespace gpuseat
