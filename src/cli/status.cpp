#include <sys/ioctl.h>
#include <unistd.h>

#include <thread>

#include "cli/command.hpp"
#include "cli/json.hpp"
#include "cli/status_text.hpp"
#include "job/driver_watchdog.hpp"
#include "util/output.hpp"
#include "util/text.hpp"

namespace gpuseat::cli {
namespace {

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    if (const std::string locale = lowercase(environment_text(name)); !locale.empty()) {
      return locale.find("utf-8") != std::string::npos || locale.find("utf8") != std::string::npos;
    }
  }
  return false;
}

// Nothing for a pipe or a file, or a terminal that understands no escapes.
std::optional<winsize> terminal_size() {
  winsize size{};
  const bool capable =
      ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && environment_text("TERM") != "dumb";
  return capable ? std::optional(size) : std::nullopt;
}

TextStyle style_for(const std::optional<winsize>& terminal) {
  if (!terminal) {
    return {};
  }
  return {.width = terminal->ws_col > 0 ? terminal->ws_col : TextStyle{}.width,
          .colour = environment_text("NO_COLOR").empty(),
          .blocks = locale_is_utf8()};
}

// Draws over the last frame instead of clearing first, which would flicker.
std::string as_frame(std::string_view text, size_t rows) {
  auto lines = split(text, '\n');
  lines.pop_back();
  if (rows >= 2 && lines.size() >= rows) {
    lines.resize(rows - 1);
    lines.back() = "...";
  }
  std::string frame = "\x1b[H";
  for (const std::string_view line : lines) {
    frame.append("\x1b[K").append(line).append("\n");
  }
  return frame + "\x1b[J";
}

int status_command(const Invocation& invocation) {
  const Request request = invocation.settings.request();
  const DriverWatchdog watchdog(request, DriverWatchdog::Task::look,
                                terminal_notices(request.quiet));
  Probe probe;
  Ledger ledger(request.ledger_directory);
  for (;;) {
    const Overview overview = take_overview(request, probe, ledger);
    const auto terminal = terminal_size();
    if (invocation.json) {
      print(overview_json(overview));
    } else if (const std::string text = status_text(overview, style_for(terminal));
               !invocation.watch) {
      print(text);
    } else {
      print(terminal ? as_frame(text, terminal->ws_row) : text + "\n");
    }
    if (!invocation.watch) {
      return 0;
    }
    std::this_thread::sleep_for(*invocation.watch);
  }
}

}  // namespace

constexpr Command k_status_command{
    "status", "Show GPUs, seats, other processes and the queue. The default.",
    "gpuseat\ngpuseat status --watch=2s", Command::k_json | Command::k_watch, status_command};

}  // namespace gpuseat::cli
