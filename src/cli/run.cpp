#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/seating.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "ledger/layout.hpp"
#include "probe/host.hpp"

namespace gpuseat::cli {
namespace {

// Under a limit on descriptors too low for the usual numbers, it keeps its own.
void leave_open_across_exec(int descriptor) {
  if (fcntl(descriptor, F_DUPFD, layout::k_first_descriptor) < 0) {
    fcntl(descriptor, F_SETFD, 0);
  }
}

[[noreturn]] void become(char** program, Seating& seating) {
  seating.close_driver();
  for (const auto& [name, value] : seating.environment().variables()) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  File guard;
  if (const Claim* claim = seating.claim()) {
    leave_open_across_exec(claim->publication->descriptor());
    guard = claim->publication->directory().guard_from_cleaner();
    if (guard) {
      leave_open_across_exec(guard.get());
    }
  }
  execvp(program[0], program);
  throw CannotExecute{errno};
}

}  // namespace

int run_command(const Invocation& invocation) {
  const Request request = invocation.settings.request();
  if (const auto sign = request.cpu ? std::nullopt : sign_of_several_ranks()) {
    throw Error(
        "this is one of several ranks ({}), which cannot queue one by one; put gpuseat first, as "
        "in 'gpuseat run --gpus 4 -- mpirun ...'",
        *sign);
  }
  const std::string program = invocation.program[0];
  try {
    Seating seating(request, Seating::Mode::claim, {.program = program.c_str()});
    become(invocation.program, seating);
  } catch (const CannotExecute& failure) {
    const bool missing = failure.error == ENOENT;
    say(fmt::format("cannot run {}: {}", shell_quote(program),
                    missing ? "command not found" : std::strerror(failure.error)));
    return missing ? k_exit_not_found : k_exit_cannot_execute;
  }
}

}  // namespace gpuseat::cli
