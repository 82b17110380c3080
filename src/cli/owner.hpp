#pragma once

#include <sys/types.h>

#include <string_view>

namespace gpuseat::cli {

// Ties this process to its parent, whose pid `text` must be: from now on it ends when that does,
// and is out of reach of signals to that one's process group. Returns the pid.
pid_t follow_owner(std::string_view text);

}  // namespace gpuseat::cli
