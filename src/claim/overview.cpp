#include "claim/overview.hpp"

#include <fmt/core.h>

#include "claim/survey.hpp"
#include "ledger/seat_processes.hpp"
#include "place/device_names.hpp"
#include "place/placement.hpp"
#include "util/environment_block.hpp"
#include "util/processes.hpp"

namespace gpuseat {
namespace {

// For the shim of release 0.1.0, which leaves no mark. Only the seat's user and root can look.
bool is_mapped_by_holder(const Seat& seat, const std::vector<pid_t>& pids) {
  return std::ranges::any_of(pids, [&](pid_t pid) {
    const auto maps = read_file(fmt::format("/proc/{}/maps", pid), 4 * k_mib);
    return maps && maps->find(file_name(seat)) != std::string::npos;
  });
}

// A job's process that uses the device without the shim holds no seat, so it is known by its
// nearest ancestor that does. This gives those ancestors.
std::vector<pid_t> holders_with_uncounted_child(const Device& device, std::span<const Seat> seats) {
  const auto holds_any_seat = [&](pid_t pid) {
    return std::ranges::any_of(seats, [&](const Seat& seat) { return seat.is_held_by(pid); });
  };
  std::vector<pid_t> holders;
  for (const GpuProcess& process : device.processes) {
    if (holds_any_seat(process.pid) ||
        EnvironmentBlock::of_process(process.pid).find(layout::k_seat_variable) == "") {
      continue;
    }
    auto ancestor = parent_of(process.pid);
    while (ancestor && !holds_any_seat(*ancestor)) {
      ancestor = parent_of(*ancestor);
    }
    if (ancestor) {
      holders.push_back(*ancestor);
    }
  }
  return holders;
}

// A seat's file has only what its claimant expected of the cap.
void describe_cap(Overview::SeatRow& row, const Seat& seat, const Device& device,
                  const Marks& marks, bool has_uncounted_child) {
  using enum layout::Mark;
  row.has_escaped = marks.has_any_from(layout::k_first_escape);
  row.cap = seat.cap;
  if (!seat.is_slice() || seat.cap == Cap::framework) {
    return;
  }
  const bool has_counted = !seat.usage.empty() && !seat.owner_uncounted;
  const bool has_uncounted_use =
      has_uncounted_child || (seat.usage.empty() && measured_use(seat, device).value_or(0) > 0);
  row.cap = Cap::none;
  // A held seat is capped once a process has really used CUDA under the shim.
  if (marks.has_any_from(layout::k_first_uncapped) || has_uncounted_use ||
      (seat.cap == Cap::none && !has_counted)) {
    return;
  }
  bool has_shim = marks.has(shim_joined_in_container);
  if (!has_shim && !marks.has(container_started)) {
    has_shim = has_counted || marks.has(shim_joined) || is_mapped_by_holder(seat, row.pids);
  }
  if (has_shim) {
    row.cap = Cap::hard;
  }
  row.cap_unconfirmed = !has_shim;
}

void describe_use(Overview::SeatRow& row, const Seat& seat, const Device& device,
                  Duration idle_after) {
  using enum Overview::Activity;
  const Usage* usage = seat.owner_uncounted ? nullptr : seat.usage_of(device.uuid);
  if (usage == nullptr || usage->peak == 0) {
    // A job that the shim does not reach may be behind memory that nobody accounts for.
    row.used = measured_use(seat, device);
    const bool is_counted = row.cap == Cap::hard;
    const bool unseen_use =
        row.used.value_or(0) > 0 || (!is_counted && usage == nullptr && device.used > 0);
    row.activity = unseen_use ? unknown : untouched;
    return;
  }
  row.used = usage->now;
  row.peak = usage->peak;
  // Kernel launches are not seen, so a quiet job is called idle only on a quiet card.
  row.idle = now() - usage->last_active;
  const bool is_quiet = row.idle >= idle_after;
  if (!is_quiet) {
    row.activity = active;
  } else if (usage->now == 0 || device.utilisation == 0U) {
    row.activity = idle;
  }
}

class OverviewBuilder {
public:
  OverviewBuilder(const Request& request, const Machine& machine, const Ledger& ledger,
                  LedgerContents contents)
      : m_request(request), m_machine(machine), m_ledger(ledger), m_contents(std::move(contents)) {}

  Overview build() const {
    Overview overview;
    Board board(m_machine, m_contents.seats, nullptr);
    DeviceList exclude = m_request.exclude;
    exclude.from_file = true;  // a name that matches nothing is no reason to show nothing
    const auto excluded = resolve_configured(exclude, m_machine, m_machine.all());
    for (const DeviceId id : m_machine.all()) {
      Overview::Gpu& gpu = overview.gpus.emplace_back(describe_gpu(board, id));
      gpu.excluded = std::ranges::count(excluded, id) > 0;
      gpu.free = !gpu.excluded && fits(board, id, {.idle_memory = m_request.idle_memory}, {});
    }

    add_waiters(overview, board, 0);
    for (const Seat& seat : m_contents.seats) {
      add_waiters(overview, board, seat.id);
    }
    for (const Verdict& verdict : plan_queue(board, queue_state(m_contents, 0, now()))) {
      for (const DeviceId id : verdict.devices) {
        if (board[id].held_for == verdict.ticket->id && !board[id].taken_whole) {
          overview.gpus[id].held_for = verdict.ticket->id;
          overview.gpus[id].free = false;
        }
      }
    }
    return overview;
  }

private:
  bool shares_our_pids(const Record& record) const {
    return record.pid_namespace == m_pid_namespace;
  }

  Overview::Process describe_owner(const Record& record) const {
    return {record.pid, user_name(record.uid),
            shares_our_pids(record) ? process_command(record.pid) : std::nullopt};
  }

  Overview::SeatRow describe_seat(const Seat& seat, const Device& device,
                                  bool has_uncounted_child) const {
    std::vector<pid_t> pids = seat.holders;
    Overview::Process owner = describe_owner(seat);
    if (shares_our_pids(seat) || seat.pid_namespace != k_host_pid_namespace) {
      // A lock outlives its process while a child that the shim does not reach has it too.
      std::erase_if(pids, [](pid_t pid) { return !process_exists(pid); });
      if (!shares_our_pids(seat) && !pids.empty()) {
        owner.pid = pids[0];
      }
      if (pids.empty()) {
        owner.command.reset();
      } else {
        owner.command =
            process_command(std::ranges::count(pids, owner.pid) > 0 ? owner.pid : pids[0]);
      }
    }
    Overview::SeatRow row{.id = seat.id,
                          .parent = scope_of(seat, m_contents.seats),
                          .owner = owner,
                          .pids = pids,
                          .memory = seat.share_of(device.uuid)->bytes,
                          .refusals = seat.refusals,
                          .age = now() - seat.created};
    describe_cap(row, seat, device, read_marks(m_ledger.open(file_name(seat))),
                 has_uncounted_child);
    describe_use(row, seat, device, m_request.idle_after);
    if (has_uncounted_child && row.activity != Overview::Activity::active) {
      row.activity = Overview::Activity::unknown;
    }
    row.wastes_its_gpu =
        row.activity == Overview::Activity::idle ||
        (row.activity == Overview::Activity::untouched && row.age >= m_request.idle_after);
    return row;
  }

  void add_seats(Overview::Gpu& gpu, RecordId scope,
                 std::span<const pid_t> with_uncounted_child) const {
    for (const Seat& seat : m_contents.seats) {
      if (scope_of(seat, m_contents.seats) == scope && !gpu.device.uuid.empty() &&
          seat.share_of(gpu.device.uuid) != nullptr) {
        const bool has_uncounted_child = std::ranges::any_of(
            with_uncounted_child, [&](pid_t pid) { return seat.is_held_by(pid); });
        gpu.seats.push_back(describe_seat(seat, gpu.device, has_uncounted_child));
        add_seats(gpu, seat.id, with_uncounted_child);
      }
    }
  }

  Overview::Gpu describe_gpu(const Board& board, DeviceId id) const {
    Overview::Gpu gpu{.device = m_machine.devices[id],
                      .reserved = board[id].seated,
                      .outside = board[id].outside};
    add_seats(gpu, 0, holders_with_uncounted_child(gpu.device, m_contents.seats));
    for (const GpuProcess& use : gpu.device.processes) {
      const auto owner = process_owner(use.pid);
      Overview::ProcessRow row{{use.pid, std::nullopt, process_command(use.pid)}, use};
      if (owner) {
        row.process.user = user_name(*owner);
      }
      for (const Overview::SeatRow& seat : gpu.seats) {
        if (std::ranges::count(seat.pids, use.pid) > 0) {
          row.seat = seat.id;
        }
      }
      gpu.processes.push_back(std::move(row));
    }
    return gpu;
  }

  void add_waiters(Overview& overview, const Board& board, RecordId scope) const {
    const QueueState state = queue_state(m_contents, scope, now());
    for (const Ticket* ticket : expected_order(board, state)) {
      overview.waiting.push_back({.id = ticket->id,
                                  .owner = describe_owner(*ticket),
                                  .parent = scope,
                                  .demand = ticket->demand,
                                  .age = state.now - ticket->created,
                                  .stalled = is_stalled(*ticket, state.now)});
    }
  }

  const Request& m_request;
  const Machine& m_machine;
  const Ledger& m_ledger;
  LedgerContents m_contents;
  uint64_t m_pid_namespace = pid_namespace();
};

}  // namespace

Overview take_overview(const Request& request, Probe& probe, Ledger& ledger) {
  LedgerContents contents = ledger.read();
  for (Seat& seat : contents.seats) {
    ledger.read_processes(seat);
    if (seat.pid_namespace != pid_namespace() && seat.pid_namespace != k_host_pid_namespace) {
      seat.holders = read_visible_holders(ledger.open(file_name(seat)));
    }
  }
  probe.refresh();
  probe.learn(probe.machine().all(), fact::k_all);
  Overview overview =
      OverviewBuilder(request, probe.machine(), ledger, std::move(contents)).build();
  overview.ledger = ledger.path();
  return overview;
}

}  // namespace gpuseat
