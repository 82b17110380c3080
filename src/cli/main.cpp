#include <fcntl.h>
#include <unistd.h>

#include "cli/arguments.hpp"
#include "cli/help.hpp"
#include "cli/output.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace gpuseat::cli {
namespace {

// Otherwise a ledger file could become standard error. They are closed again by exec.
void fill_closed_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", O_RDONLY | O_CLOEXEC);
    }
  }
}

const Command& find_command(std::string_view name) {
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (command.name == name) {
      return command;
    }
    names.emplace_back(command.name);
  }
  if (const auto meant = closest(name, names)) {
    throw Error("unknown command '{}'; did you mean '{}'?", name, *meant);
  }
  throw Error("unknown command '{0}'; to start a program, write 'gpuseat run -- {0} ...'", name);
}

int dispatch(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "--version" || first == "-V") {
    print("gpuseat " GPUSEAT_VERSION "\n");
    return 0;
  }
  if (first == "--help" || first == "-h" || first == "help") {
    print(argc > 2 ? command_help(find_command(argv[2])) : general_help());
    return 0;
  }
  const int skipped = argc > 1 && !first.starts_with('-') ? 1 : 0;
  const Command& command = find_command(skipped != 0 ? first : "status");
  Invocation invocation = parse_arguments(command, argc - skipped, argv + skipped);
  if (invocation.help) {
    print(command_help(command));
    return 0;
  }
  load_settings(invocation.settings);
  for (const std::string& warning : mistyped_variables()) {
    say(warning);
  }
  return command.execute(invocation);
}

}  // namespace
}  // namespace gpuseat::cli

int main(int argc, char** argv) {
  using namespace gpuseat::cli;
  fill_closed_streams();
  try {
    return dispatch(argc, argv);
  } catch (const gpuseat::TimeoutError& error) {
    say(error.what());
    return k_exit_timeout;
  } catch (const std::exception& error) {
    say(error.what());
    return k_exit_error;
  }
}
