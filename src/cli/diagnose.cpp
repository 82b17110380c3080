#include "cli/diagnose.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "cli/command.hpp"
#include "core/child.hpp"
#include "core/error.hpp"
#include "prepare/preload.hpp"

namespace gpuseat::cli {
namespace {

std::string diagnose_program() {
  return library_directory() + "/gpuseat-diagnose";
}

}  // namespace

int diagnose_command(const Invocation& invocation) {
  std::string program = diagnose_program();
  std::vector<char*> words{program.data()};
  for (char** word = invocation.words; words.back() != nullptr; ++word) {
    words.push_back(*word);
  }
  execv(words[0], words.data());
  throw Error("cannot run {}: {}; reinstall gpuseat", program, std::strerror(errno));
}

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

}  // namespace gpuseat::cli
