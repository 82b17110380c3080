#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/seating.hpp"
#include "handoff/escape.hpp"

namespace gpuseat::cli {
namespace {

int run_command(const Invocation& invocation) {
  const Request request = invocation.settings.request();
  std::optional<layout::Mark> escape_mark;
  if (const auto escape = handoff::find_escape(invocation.program)) {
    std::ranges::for_each(escape->lines(), say);
    escape_mark = escape->mark;
  }
  try {
    Seating seating(request, Seating::Mode::claim,
                    {.command = invocation.program, .may_be_rank = true});
    seating.become(invocation.program, escape_mark);
  } catch (const CannotExecute& failure) {
    say(failure.message(invocation.program[0]));
    return failure.exit_status();
  }
}

}  // namespace

constexpr Command k_run_command{"run", "Wait for a seat, claim it, and become COMMAND.",
                                "gpuseat run -- python train.py\n"
                                "gpuseat run --memory 8G -- python train.py\n"
                                "gpuseat run --gpus 4 -- torchrun --nproc-per-node 4 train.py",
                                Command::k_job_settings | Command::k_program, run_command};

}  // namespace gpuseat::cli
