#include "cli/command.hpp"

namespace gpuseat::cli {
namespace {

constexpr Command k_commands[] = {
    {"run", "Wait for a seat, claim it, and become COMMAND.",
     "gpuseat run -- python train.py\n"
     "gpuseat run --memory 8G -- python train.py\n"
     "gpuseat run --gpus 4 -- torchrun --nproc-per-node 4 train.py",
     Command::k_job_settings | Command::k_program, run_command},
    {"env", "Print the variables that run would set now. Claims nothing.",
     "eval \"$(gpuseat env --min-cc 8.0)\"", Command::k_job_settings | Command::k_json,
     env_command},
    {"hold", "Claim a seat, print it as JSON, and keep it until input ends.",
     "gpuseat hold --device 3    # Ctrl-D gives it back", Command::k_job_settings | Command::k_json,
     hold_command},
    {"status", "Show GPUs, seats, other processes and the queue. The default.",
     "gpuseat\ngpuseat status --watch=2s", Command::k_json | Command::k_watch, status_command},
    {"config", "Show every setting, with its value and where it came from.", "gpuseat config",
     Command::k_job_settings | Command::k_json, config_command},
};

}  // namespace

std::span<const Command> commands() {
  return k_commands;
}

}  // namespace gpuseat::cli
