#include "handoff/execute.hpp"
#include "ledger/seat_processes.hpp"
#include "prepare/container_options.hpp"
#include "util/error.hpp"
#include "util/output.hpp"
#include "util/text.hpp"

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
    throw Error("{} goes before 'docker run', 'podman run' or 'apptainer exec'", k_helper)
        .with_remedy("see '{} --help'", k_helper);
  }
  if (command->detaches) {
    throw Error("the seat would end before a detached container joins it")
        .with_remedy("leave out -d, and use tmux or nohup to keep the job in the background");
  }
  if (!command->tail.empty() && command->tail[0].starts_with("instance://")) {
    throw Error("an instance that is running cannot be given a seat")
        .with_remedy("name its image instead");
  }
  return *command;
}

int dispatch(char** arguments) {
  const auto take = [&](std::string_view word) {
    const bool found = *arguments != nullptr && *arguments == word;
    if (found) {
      ++arguments;
    }
    return found;
  };
  if (take("--help") || take("-h")) {
    print(k_help);
    return 0;
  }
  if (take("--version")) {
    print("gpuseat " GPUSEAT_VERSION "\n");
    return 0;
  }
  const bool prints = take("--print");
  take("--");
  const Command command = checked_command(arguments);
  const ContainerSeat seat = current_seat();
  std::vector<std::string> words = with_seat(command, seat).words();
  if (prints) {
    print(command_line(words) + "\n");
    return 0;
  }
  // Apptainer's --nvccli reads it from outside the container.
  setenv("NVIDIA_VISIBLE_DEVICES", seat.uuids.empty() ? "void" : join(seat.uuids, ",").c_str(), 1);
  if (!seat.id.empty()) {
    mark_own_seat(layout::Mark::container_started);
  }
  throw exec_error(words[0], handoff::execute(as_arguments(words).data()));
}

}  // namespace
}  // namespace gpuseat::container

int main(int, char** argv) {
  try {
    return gpuseat::container::dispatch(argv + 1);
  } catch (const std::exception& error) {
    return gpuseat::report_failure(error);
  }
}
