#pragma once

#include "config/request.hpp"
#include "gpu/probe.hpp"
#include "ledger/ledger.hpp"

namespace gpuseat {

// Everything that `status` shows, as plain values.
struct Overview {
  struct Process {
    pid_t pid = 0;
    std::optional<std::string> user;
    std::optional<std::string> command;
  };

  enum class Activity { unknown, untouched, idle, active };

  struct SeatRow {
    RecordId id = 0;
    RecordId parent = 0;
    Process owner;
    std::vector<pid_t> pids;
    Bytes memory = 0;              // 0 for the whole device
    Cap cap = Cap::none;           // hard only on evidence
    bool cap_unconfirmed = false;  // it is meant to be hard, but there is no evidence either way
    bool has_escaped = false;      // some of the job was started outside the seat
    std::optional<Bytes> used;
    std::optional<Bytes> peak;
    uint64_t refusals = 0;
    Activity activity = Activity::unknown;
    Duration idle{};
    bool wastes_its_gpu = false;  // idle, or untouched for as long
    Duration age{};
  };

  struct ProcessRow {
    Process process;
    GpuProcess use;
    RecordId seat = 0;  // 0 for one outside gpuseat
  };

  struct Gpu {
    Device device;
    bool excluded = false;
    bool free = false;  // a whole seat could start here
    Bytes reserved = 0;
    Bytes outside = 0;
    std::vector<SeatRow> seats;  // each followed by those nested in it
    std::vector<ProcessRow> processes;
    RecordId held_for = 0;  // the waiter that it is kept free for
  };

  struct Waiter {
    RecordId id = 0;
    Process owner;
    RecordId parent = 0;
    Demand demand;
    Duration age{};
    bool stalled = false;
  };

  std::vector<Gpu> gpus;
  std::vector<Waiter> waiting;  // in the order they can expect to be served
  std::string ledger;
};

Overview take_overview(const Request& request, Probe& probe, Ledger& ledger);

}  // namespace gpuseat
