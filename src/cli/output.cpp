#include "cli/output.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "core/error.hpp"
#include "core/system.hpp"
#include "core/text.hpp"

namespace gpuseat::cli {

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

}  // namespace gpuseat::cli
