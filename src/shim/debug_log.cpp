#include "shim/debug_log.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <tuple>

#include "abi/variables.hpp"

namespace gpuseat::shim {
namespace {

bool g_is_logging = false;

}  // namespace

void start_debug_log() {
  g_is_logging = wants_debug_log();
}

bool is_logging() {
  return g_is_logging;
}

void debug(const char* format, ...) {
  if (!g_is_logging) {
    return;
  }
  const int saved_errno = errno;
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  // One write keeps the lines of several processes apart. musl's dprintf would make several.
  char line[sizeof text + 64];
  const int length = std::snprintf(line, sizeof line, "gpuseat: debug [%d]: %s\n", getpid(), text);
  std::ignore = write(STDERR_FILENO, line, length);
  errno = saved_errno;
}

}  // namespace gpuseat::shim
