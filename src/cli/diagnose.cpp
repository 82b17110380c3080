#include "cli/diagnose.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "core/child.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "prepare/installation.hpp"

namespace gpuseat::cli {
namespace {

std::string diagnose_program() {
  std::string program = installed_directory() + "/gpuseat-diagnose";
  if (const std::string problem = why_unusable(program); !problem.empty()) {
    throw Error("cannot run gpuseat-diagnose: {}", problem);
  }
  return program;
}

int diagnose_command(const Invocation& invocation) {
  std::string program = diagnose_program();
  std::vector<char*> words{program.data()};
  for (char** word = invocation.words; words.back() != nullptr; ++word) {
    words.push_back(*word);
  }
  execv(words[0], words.data());
  throw Error("cannot run {}: {}; reinstall gpuseat", program, std::strerror(errno));
}

constexpr CommandOption k_doctor_options[] = {
    {"python", "PATH", "This interpreter, venv or conda environment. Default: the python on PATH."},
    {"deep", "", "Also run a small operation in each framework."},
    {"time-limit", "DURATION",
     "Call a step hung after this long. Default: 20s, and 2m for each framework of --deep."},
};

}  // namespace

constexpr Command k_explain_command{
    "explain",
    "Name the root cause of a failure in a log, and the fix.",
    "gpuseat explain slurm-4211.out\npython train.py 2>&1 | gpuseat explain",
    Command::k_json | Command::k_no_settings,
    diagnose_command,
    {},
    "[LOG...]"};

constexpr Command k_doctor_command{"doctor",
                                   "Check the driver, the cards and a Python environment.",
                                   "gpuseat doctor\ngpuseat doctor --python .venv --deep",
                                   Command::k_json | Command::k_no_settings,
                                   diagnose_command,
                                   k_doctor_options};

std::string with_doctors_cause(std::string_view message) {
  try {
    const ChildResult answer = run_program({diagnose_program(), std::string(k_cause_request)},
                                           k_cause_time_limit + std::chrono::seconds(1));
    if (answer.output.starts_with('[') && !answer.timed_out) {
      return fmt::format("{} {}", message.substr(0, message.rfind("; ")), answer.output);
    }
  } catch (const Error&) {
    // No process could be started, and the message alone is still true.
  }
  return std::string(message);
}

std::vector<LogFinding> explain_log(const std::string& path) {
  std::vector<LogFinding> findings;
  try {
    const ChildResult answer =
        run_program({diagnose_program(), "explain", "--json", "--", path}, std::chrono::minutes(1));
    // Its last line, as the loader may have complained before.
    const auto report = nlohmann::json::parse(split(trim(answer.output), '\n').back());
    for (const auto& finding : report.at("findings")) {
      findings.push_back(
          {finding.at("cause"), finding.at("title"), finding.at("evidence"), finding.at("fixes")});
    }
  } catch (const std::exception&) {
    // The caller names the log, which says more than a failure to explain it.
  }
  return findings;
}

}  // namespace gpuseat::cli
