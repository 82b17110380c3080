#include <unistd.h>

#include <algorithm>

#include "cli/arguments.hpp"
#include "cli/help.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace gpuseat::cli {
namespace {

const Command& find_command(std::string_view name) {
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (command.name == name) {
      return command;
    }
    names.emplace_back(split(command.name, ' ')[0]);
  }
  if (const auto meant = closest(name, names)) {
    throw Error("unknown command '{}'; did you mean '{}'?", name, *meant);
  }
  throw Error("unknown command '{0}'; to start a program, write 'gpuseat run -- {0} ...'", name);
}

bool is_help(std::string_view word) {
  return word == "--help" || word == "-h" || word == "help";
}

// The command that `words` begin with. Those of `kernel` take two.
const Command& find_command(char** words, bool for_help) {
  if (std::string_view(words[0]) != "kernel") {
    return find_command(words[0]);
  }
  const std::string_view action = words[1] != nullptr ? words[1] : for_help ? "install" : "";
  if (action != "install" && action != "start") {
    throw Error("write 'gpuseat kernel install [options]'; add --help to see them");
  }
  return find_command(fmt::format("kernel {}", action));
}

// With --json a failure is an object too, for callers that must tell one kind from another.
int execute(const Command& command, int argc, char** argv) {
  try {
    Invocation invocation = parse_arguments(command, argc, argv);
    if (invocation.help) {
      print(command_help(command));
      return 0;
    }
    if (command.has_settings()) {
      load_settings(invocation.settings);
      for (const std::string& warning : mistyped_variables()) {
        say(warning);
      }
    }
    return command.execute(invocation);
  } catch (const Error& error) {
    if ((command.takes & Command::k_json) != 0 &&
        std::find(argv, argv + argc, std::string_view("--json")) != argv + argc) {
      write_all(STDOUT_FILENO, error_json(error));
    }
    throw;
  }
}

int dispatch(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "--version" || first == "-V") {
    print("gpuseat " GPUSEAT_VERSION "\n");
    return 0;
  }
  if (is_help(first)) {
    print(argc > 2 ? command_help(find_command(argv + 2, true)) : general_help());
    return 0;
  }
  if (first == "kernel" && argc > 2 && is_help(argv[2])) {
    print(command_help(find_command("kernel install")));
    return 0;
  }
  const int skipped = argc < 2 || first.starts_with('-') ? 0 : first == "kernel" ? 2 : 1;
  const Command& command = skipped != 0 ? find_command(argv + 1, false) : find_command("status");
  return execute(command, argc - skipped, argv + skipped);
}

}  // namespace
}  // namespace gpuseat::cli

int main(int argc, char** argv) {
  using namespace gpuseat::cli;
  gpuseat::fill_closed_streams();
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
