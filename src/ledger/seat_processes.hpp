#pragma once

#include "core/system.hpp"
#include "place/records.hpp"

// What a seat's file tells about the job's processes.
namespace gpuseat {

// Lets a program that is executed next inherit a descriptor, if there is one.
void leave_open_across_exec(int descriptor);

// The pids that hold a lock on it, ascending.
std::vector<pid_t> read_holders(const File& file);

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
