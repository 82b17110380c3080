#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "cli/command.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "cli/owner.hpp"

namespace gpuseat::cli {
namespace {

void wait_for_end_of_input() {
  std::array<char, 4096> discarded;
  ssize_t length = 0;
  do {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    poll(&input, 1, -1);
    length = read(STDIN_FILENO, discarded.data(), discarded.size());
  } while (length > 0 || (length < 0 && (errno == EINTR || errno == EAGAIN)));
}

// Not for input to end: the owner's forked children would keep a pipe open, and exec close it.
void wait_for_signal() {
  for (;;) {
    pause();
  }
}

int hold_command(const Invocation& invocation) {
  const Request request = invocation.settings.request();
  const auto owner = invocation.option("owner");
  const Occupant occupant{.process = owner ? follow_owner(*owner) : 0,
                          .limits_its_frameworks = invocation.option("framework-cap").has_value(),
                          // Unasked, each rank that calls claim() gets a seat of its own.
                          .may_be_rank = request.per_rank.has_value()};
  Seating seating(request, Seating::Mode::claim, occupant);
  const std::string description = seating_json(seating);
  seating.close_driver();
  print(description);
  Claim* claim = seating.claim();
  const File guard =
      claim != nullptr ? claim->publication->directory().guard_from_cleaner() : File();
  owner ? wait_for_signal() : wait_for_end_of_input();
  if (claim != nullptr) {
    // Processes that were started with the printed environment keep the seat until they end.
    claim->publication->leave();
  }
  return 0;
}

constexpr CommandOption k_hold_options[] = {
    {"owner", "PID",
     "Hold it for the calling process, which must be PID, until that ends or this one is killed. "
     "Input is ignored."},
    {"framework-cap", "", "Record that the owner sets its frameworks' own memory limits."},
};

}  // namespace

constexpr Command k_hold_command{"hold",
                                 "Claim a seat, print it as JSON, and keep it until input ends.",
                                 "gpuseat hold --device 3    # Ctrl-D gives it back",
                                 Command::k_job_settings | Command::k_json,
                                 hold_command,
                                 k_hold_options};

}  // namespace gpuseat::cli
