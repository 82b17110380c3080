#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuseat {

// This process's place among the ranks that a launcher has started on this host.
struct LocalRank {
  unsigned index = 0;
  unsigned count = 1;
  std::string_view launcher;
  std::string job;  // the same for the job's local ranks, and for no other process
  bool spans_hosts = false;
};

// That of the innermost launcher with several, if any; nothing for a lone command. Throws
// a request error if the launcher's variables are malformed, or tell of several ranks but not which
// this one is among those on its host.
std::optional<LocalRank> local_rank();

// The variables that can hold a local rank, innermost launcher first.
std::vector<std::string> rank_variables();

// The nearest ancestor that is not part of this rank, as a wrapper script or a subshell is.
pid_t launcher_process();

}  // namespace gpuseat
