#include <cerrno>
#include <cstring>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/seating.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "prepare/containers.hpp"
#include "probe/host.hpp"

namespace gpuseat::cli {
namespace {

int run_command(const Invocation& invocation) {
  const Request request = invocation.settings.request();
  if (const auto sign = request.cpu ? std::nullopt : sign_of_several_ranks()) {
    throw Error(
        "this is one of several ranks ({}), which cannot queue one by one; put gpuseat first, as "
        "in 'gpuseat run --gpus 4 -- mpirun ...'",
        *sign);
  }
  const std::string program = invocation.program[0];
  for (const std::string& warning : container_warnings(invocation.program)) {
    say(warning);
  }
  try {
    Seating seating(request, Seating::Mode::claim, {.command = invocation.program});
    seating.become(invocation.program);
  } catch (const CannotExecute& failure) {
    const bool missing = failure.error == ENOENT;
    say(fmt::format("cannot run {}: {}", shell_quote(program),
                    missing ? "command not found" : std::strerror(failure.error)));
    return missing ? k_exit_not_found : k_exit_cannot_execute;
  }
}

}  // namespace

constexpr Command k_run_command{"run", "Wait for a seat, claim it, and become COMMAND.",
                                "gpuseat run -- python train.py\n"
                                "gpuseat run --memory 8G -- python train.py\n"
                                "gpuseat run --gpus 4 -- torchrun --nproc-per-node 4 train.py",
                                Command::k_job_settings | Command::k_program, run_command};

}  // namespace gpuseat::cli
