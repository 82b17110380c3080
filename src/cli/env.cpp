#include <fmt/core.h>

#include "cli/command.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "core/text.hpp"

namespace gpuseat::cli {
namespace {

int env_command(const Invocation& invocation) {
  Seating seating(invocation.settings.request(), Seating::Mode::preview);
  std::string exports;
  for (const auto& [name, value] : seating.environment().variables()) {
    exports += fmt::format("export {}={}\n", name, shell_quote(value));
  }
  print(invocation.json ? seating_json(seating) : exports);
  return 0;
}

}  // namespace

constexpr Command k_env_command{
    "env", "Print the variables that run would set now. Claims nothing.",
    "eval \"$(gpuseat env --min-cc 8.0)\"", Command::k_job_settings | Command::k_json, env_command};

}  // namespace gpuseat::cli
