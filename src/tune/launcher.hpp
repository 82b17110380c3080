#pragma once

#include <sys/types.h>

#include <string_view>

// The program that starts a job's ranks, as far as dividing cores needs to know it.
namespace gpuseat {

// Whether a command with this name or path starts ranks.
bool is_launcher(std::string_view program);

// False also if that cannot be told.
bool was_started_without(pid_t process, std::string_view variable);

}  // namespace gpuseat
