#pragma once

#include "core/system.hpp"
#include "place/records.hpp"

// What a seat's file tells about the job's processes.
namespace gpuseat {

// The pids that hold a lock on it, ascending.
std::vector<pid_t> read_holders(const File& file);

// What the shim has counted, less the processes that have ended.
void read_usage(const File& file, Seat& seat);

}  // namespace gpuseat
