#include "cli/command.hpp"
#include "cli/output.hpp"
#include "container/seat_options.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "handoff/execute.hpp"
#include "prepare/reach.hpp"

namespace gpuseat::container {
namespace {

constexpr char k_help[] = R"(Usage: gpuseat run [options] -- gpuseat-container [--print] COMMAND...

Become COMMAND, with options added that give its container this seat's GPUs, the
ledger and the cap. COMMAND is docker run, podman run, or apptainer exec, run or
shell, with sudo or without. Its own choice of GPUs is replaced.

Options:
      --print                 Print the command instead of running it.
  -h, --help                  Show this help.

Examples:
  gpuseat run -m 8G -- gpuseat-container docker run --rm IMAGE python train.py
  gpuseat run -- gpuseat-container apptainer exec image.sif python train.py
)";

Command checked_command(char* const* program) {
  const auto command = *program != nullptr ? parse_command(program) : std::nullopt;
  if (!command) {
    throw Error("{0} goes before 'docker run', 'podman run' or 'apptainer exec'; see '{0} --help'",
                k_helper);
  }
  if (command->detaches) {
    throw Error(
        "the seat would end before a detached container joins it; leave out -d, and use "
        "tmux or nohup to keep the job in the background");
  }
  if (!command->tail.empty() && command->tail[0].starts_with("instance://")) {
    throw Error("an instance that is running cannot be given a seat; name its image instead");
  }
  return *command;
}

int become(std::vector<std::string> words) {
  const CannotExecute failure{handoff::execute(as_arguments(words).data())};
  cli::say(failure.message(words[0]));
  return failure.exit_status();
}

int dispatch(char** arguments) {
  const auto take = [&](std::string_view word) {
    const bool found = *arguments != nullptr && *arguments == word;
    arguments += found ? 1 : 0;
    return found;
  };
  if (take("--help") || take("-h")) {
    cli::print(k_help);
    return 0;
  }
  if (take("--version")) {
    cli::print("gpuseat " GPUSEAT_VERSION "\n");
    return 0;
  }
  const bool prints = take("--print");
  take("--");
  const Command command = checked_command(arguments);
  const Grant grant = current_grant();
  const std::vector<std::string> words = with_grant(command, grant).words();
  if (prints) {
    cli::print(command_line(words) + "\n");
    return 0;
  }
  // Apptainer's --nvccli reads it from outside the container.
  setenv("NVIDIA_VISIBLE_DEVICES", grant.uuids.empty() ? "void" : join(grant.uuids, ",").c_str(),
         1);
  if (!grant.seat.empty()) {
    handoff::mark_own_seat(layout::Mark::container_started);
  }
  return become(words);
}

}  // namespace
}  // namespace gpuseat::container

int main(int, char** argv) {
  try {
    return gpuseat::container::dispatch(argv + 1);
  } catch (const std::exception& error) {
    gpuseat::cli::say(error.what());
    return gpuseat::cli::k_exit_error;
  }
}
