#include "cli/output.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "cli/command.hpp"
#include "core/error.hpp"
#include "core/system.hpp"
#include "core/text.hpp"

namespace gpuseat::cli {
namespace {

std::function<void(const Error&)>& forwarder() {
  static std::function<void(const Error&)> s_forward;
  return s_forward;
}

}  // namespace

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) {
    throw Error("cannot write to standard output: {}", std::strerror(errno));
  }
}

void say(std::string_view message) {
  const auto previous = std::signal(SIGPIPE, SIG_IGN);
  write_all(STDERR_FILENO, "gpuseat: " + printable(message) + "\n");
  std::signal(SIGPIPE, previous);
}

void forward_failures(std::function<void(const Error&)> forward) {
  forwarder() = std::move(forward);
}

int report_failure(const std::exception& error) {
  if (const auto* known = dynamic_cast<const Error*>(&error); known != nullptr && forwarder()) {
    forwarder()(*known);
  }
  say(error.what());
  return dynamic_cast<const TimeoutError*>(&error) != nullptr ? k_exit_timeout : k_exit_error;
}

}  // namespace gpuseat::cli
