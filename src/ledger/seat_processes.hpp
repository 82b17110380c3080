#pragma once

#include "core/system.hpp"
#include "ledger/marks.hpp"
#include "place/records.hpp"

// What a seat's file tells about the job's processes.
namespace gpuseat {

// Lets a program that is executed next inherit a descriptor, if there is one.
void leave_open_across_exec(int descriptor);

// The kernel's number for the first pid namespace. NVML gives its pids, even in a container.
constexpr uint64_t k_host_pid_namespace = 0xeffffffc;

// The pids that hold a lock on it, ascending, as this process or the host knows them. None if it
// was claimed in another container.
std::vector<pid_t> read_holders(const File& file);

// The holders that have the shim and that this process can see, by the pids that it knows them by.
// This takes milliseconds.
std::vector<pid_t> read_visible_holders(const File& file);

// The marks that a seat has.
struct Marks {
  char bytes[layout::k_mark_count] = {};

  bool has(layout::Mark mark) const { return bytes[static_cast<size_t>(mark)] != 0; }
  bool has_any_from(layout::Mark first) const;
};

Marks read_marks(const File& file);

// What the shim has counted, less the processes that have ended.
void read_usage(const File& file, Seat& seat);

// The requests for memory that a cap or the card turned down.
struct Denials {
  uint64_t count = 0;
  bool standing = false;  // some process has got no memory since its last one
  Bytes latest = 0;
};

Denials read_denials(const File& file);

}  // namespace gpuseat
