#include "cli/command.hpp"
#include "job/launch.hpp"

namespace gpuseat::cli {
namespace {

int run_command(const Invocation& invocation) {
  run_job(invocation.settings.request(), invocation.program);
}

}  // namespace

constexpr Command k_run_command{"run", "Wait for a seat, claim it, and become COMMAND.",
                                "gpuseat run -- python train.py\n"
                                "gpuseat run --memory 8G -- python train.py\n"
                                "gpuseat run --gpus 4 -- torchrun --nproc-per-node 4 train.py",
                                Command::k_job_settings | Command::k_program, run_command};

}  // namespace gpuseat::cli
