#pragma once

#include <variant>

#include "prepare/environment.hpp"
#include "sweep/job.hpp"

namespace gpuseat::sweep {

// What the sweep asks the broker for: a seat for one job.
struct Order {
  std::string command;
  Duration timeout = k_never;
  unsigned cpu_jobs_at_once = 1;
  std::optional<MemoryGrant> outgrown;  // ask for more than this
  bool must_run = false;                // even if there is no more
};

// A claimed seat, on its way to a job. On the CPU it has only the environment.
struct BrokeredSeat {
  Environment environment;
  std::string gpus;
  MemoryGrant memory;
  std::string path;
  File file;   // the seat lives while this does
  File guard;  // keeps systemd's cleaner out of the ledger, where that is needed
};

// The order was for more memory than any seat here has.
struct NothingLarger {};

using Answer = std::variant<BrokeredSeat, Notice, NothingLarger>;

// Claims seats, one at a time, in a process of its own. So the driver is started once, the sweep
// never blocks in line, and keepers are forked from a process that has neither NVML nor threads.
class SeatBroker {
public:
  explicit SeatBroker(Request request) : m_request(std::move(request)) {}
  ~SeatBroker() { dismiss(); }
  SeatBroker(const SeatBroker&) = delete;
  SeatBroker& operator=(const SeatBroker&) = delete;

  void order(const Order& order);

  // Readable when answer() will not block; negative if there is no process.
  int descriptor() const { return m_channel.get(); }

  // An order gets notices, then one other answer. Throws what the claim threw.
  Answer answer();

  // Leaves the line. The next order starts a new process.
  void dismiss();

private:
  Request m_request;
  File m_channel;
  pid_t m_process = 0;
};

}  // namespace gpuseat::sweep
