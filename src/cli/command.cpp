#include "cli/command.hpp"

namespace gpuseat::cli {
namespace {

constexpr CommandOption k_hold_options[] = {
    {"owner", "PID",
     "Hold it for the calling process, which must be PID, until that ends or this one is killed. "
     "Input is ignored."},
    {"framework-cap", "", "Record that the owner sets its frameworks' own memory limits."},
};

constexpr CommandOption k_kernel_options[] = {
    {"name", "NAME", "The kernel's name. By default it is made from the options."},
    {"python", "PATH", "The kernel's Python. Default: the one beside gpuseat, else python3."},
};

constexpr CommandOption k_doctor_options[] = {
    {"python", "PATH", "This interpreter, venv or conda environment. Default: the python on PATH."},
    {"deep", "", "Also run a small operation in each framework."},
    {"time-limit", "DURATION",
     "Call a step hung after this long. Default: 20s, and 2m for each framework of --deep."},
};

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
     hold_command, k_hold_options},
    {"kernel install", "Add a Jupyter kernel that starts in a seat.",
     "gpuseat kernel install --memory 8G", Command::k_job_settings, kernel_install_command,
     k_kernel_options},
    {"kernel start", "What such a kernel runs. With no seat free, its cells say why.",
     "gpuseat kernel start -- python -m ipykernel_launcher -f connection.json",
     Command::k_job_settings | Command::k_program, kernel_start_command},
    {"status", "Show GPUs, seats, other processes and the queue. The default.",
     "gpuseat\ngpuseat status --watch=2s", Command::k_json | Command::k_watch, status_command},
    {"explain", "Name the root cause of a failure in a log, and the fix.",
     "gpuseat explain slurm-4211.out\npython train.py 2>&1 | gpuseat explain",
     Command::k_json | Command::k_logs | Command::k_no_settings, diagnose_command},
    {"doctor", "Check the driver, the cards and a Python environment.",
     "gpuseat doctor\ngpuseat doctor --python .venv --deep",
     Command::k_json | Command::k_no_settings, diagnose_command, k_doctor_options},
    {"config", "Show every setting, with its value and where it came from.", "gpuseat config",
     Command::k_job_settings | Command::k_json, config_command},
};

}  // namespace

std::optional<std::string> Invocation::option(std::string_view name) const {
  std::optional<std::string> last;
  for (const auto& [given, value] : options) {
    if (given == name) {
      last = value;
    }
  }
  return last;
}

std::span<const Command> commands() {
  return k_commands;
}

}  // namespace gpuseat::cli
