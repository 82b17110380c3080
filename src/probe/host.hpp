#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "core/units.hpp"

// What gpuseat needs to know about the machine and its processes, apart from the GPUs.
namespace gpuseat {

struct HostMemory {
  Bytes total;
  Bytes available;  // with the cache that the kernel can reclaim
};
std::optional<HostMemory> read_host_memory();

// The files that the kernel caches on a NUMA node, and drops when the room is needed.
std::optional<Bytes> read_file_cache(unsigned node);

bool is_wsl();
bool uses_mps();
bool in_slurm_allocation();

// Names this process's pid namespace; 0 if unknown. Pids from another mean nothing here.
uint64_t pid_namespace();

bool process_exists(pid_t pid);
std::optional<uid_t> process_owner(pid_t pid);
// The command line, quoted as for a shell. Not yet safe for a terminal.
std::optional<std::string> process_command(pid_t pid);

// The variables that a process was started with, each ended by a null; empty if they are hidden.
std::string first_environment(pid_t process);
std::optional<std::string_view> value_in(std::string_view environment, std::string_view name);

}  // namespace gpuseat
