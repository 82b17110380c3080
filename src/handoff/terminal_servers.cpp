// tmux and screen, whose servers start the commands that their clients are given.
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>

#include "handoff/routes.hpp"
#include "util/environment_block.hpp"
#include "util/programs.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::handoff {
namespace {

using layout::Mark;

bool runs_in_seat(pid_t server, const Origin& origin) {
  return !origin.seat.empty() &&
         EnvironmentBlock::of_process(server).find(layout::k_seat_variable) == origin.seat;
}

// Text for a shell that runs `line` in a seat.
std::string seated_line(const ExaminedCommand& given, const std::string& line) {
  const std::string_view first_word = split(line, ' ')[0];
  const bool is_one_command = line.find_first_of(";&|()`\n") == std::string::npos &&
                              first_word.find('=') == std::string_view::npos &&
                              !is_among(first_word, "exec source . command eval time !");
  Words words = given.run_words();
  if (is_one_command) {
    return command_line(words) + " " + line;
  }
  words.insert(words.end(), {"sh", "-c", line});
  return command_line(words);
}

std::string tmux_socket(const std::vector<Option>& options) {
  if (const Option* path = find_option(options, "-S")) {
    return path->value;
  }
  const Option* label = find_option(options, "-L");
  if (const std::string_view inside = environment_text("TMUX");
      label == nullptr && !inside.empty()) {
    return std::string(split(inside, ',')[0]);
  }
  std::string directory(environment_text("TMUX_TMPDIR"));
  if (!file_exists(directory)) {
    directory = "/tmp";
  }
  return fmt::format("{}/tmux-{}/{}", directory, getuid(),
                     label != nullptr ? label->value : "default");
}

// Nothing if no server listens there. A socket's file outlives its server.
std::optional<pid_t> server_at(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const File client(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  ucred server{};
  socklen_t size = sizeof server;
  if (connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &server, &size) != 0) {
    return std::nullopt;
  }
  return server.pid;
}

// One of the commands of a tmux command line that start or reach a shell.
struct TmuxCommand {
  bool starts_server = false;
  bool takes_one_line = false;  // else several words are a program and its arguments
  char* const* job;             // its words after the options
  char* const* end;
};

// tmux takes any unambiguous start of a command's name.
bool abbreviates(std::string_view word, std::string_view names) {
  constexpr size_t k_shortest = 3;
  return word.size() >= k_shortest &&
         std::ranges::any_of(split(names, ' '), [&](auto name) { return name.starts_with(word); });
}

// A semicolon ends a command as a word of its own, and also at the end of a word.
bool ends_tmux_command(std::string_view word) {
  return word.ends_with(';') && !word.ends_with("\\;");
}

std::optional<TmuxCommand> find_tmux_command(char* const* rest) {
  if (*rest == nullptr) {
    return TmuxCommand{true, false, rest, rest};
  }
  while (*rest != nullptr) {
    std::string_view verb = *rest++;
    char* const* end = rest;
    while (*end != nullptr && *end != std::string_view(";") && !ends_tmux_command(end[-1])) {
      ++end;
    }
    verb = verb.substr(0, verb.find(';'));
    const auto with = [&](std::string_view valued_letters, bool starts_server, bool one_line) {
      read_options(rest, {valued_letters});
      skip_word(rest, "--");
      return TmuxCommand{starts_server, one_line, std::min(rest, end), end};
    };
    if (abbreviates(verb, "new-session")) {
      return with("Fcefnstxy", true, false);
    }
    if (abbreviates(verb,
                    "new-window neww split-window splitw respawn-pane respawnp "
                    "respawn-window respawnw")) {
      return with("Fcelnpt", false, false);
    }
    if (abbreviates(verb, "send-keys run-shell")) {
      return with("Ncdt", false, true);
    }
    if (is_among(verb, "a at if display-popup popup") ||
        abbreviates(verb, "attach-session if-shell source-file")) {
      return TmuxCommand{false, false, end, end};
    }
    rest = end;
    skip_word(rest, ";");
  }
  return std::nullopt;
}

std::string tmux_remedy(const ExaminedCommand& given, const TmuxCommand& command) {
  if (command.job == command.end) {
    return given.advice("inside it");
  }
  if (command.takes_one_line || command.job + 1 == command.end) {
    std::string line = *command.job;
    if (!ends_tmux_command(line)) {
      return given.rewritten(command.job, command.job + 1, {seated_line(given, line)});
    }
    line.pop_back();
    return given.rewritten(command.job, command.job + 1, {seated_line(given, line), ";"});
  }
  return given.rewritten(command.job, command.job, given.run_words());
}

}  // namespace

std::optional<Escape> escape_by_tmux(const ExaminedCommand& given) {
  char* const* rest = given.places.program + 1;
  const auto options = read_options(rest, {"LSTcf"});
  const auto command = has_any_letter(options, "Vch") ? std::nullopt : find_tmux_command(rest);
  if (!command) {
    return std::nullopt;
  }
  const auto server = server_at(tmux_socket(options));
  Escape escape{Mark::server_started};
  if (given.places.sudo != nullptr || (server && !runs_in_seat(*server, given.origin))) {
    escape = given.handed_over(Mark::terminal_server, "tmux", "its server");
  } else if (!server && command->starts_server) {
    escape.warnings = {
        "tmux starts its server inside this seat, so later sessions will share the seat and keep "
        "it taken"};
  } else {
    return std::nullopt;
  }
  escape.remedy = tmux_remedy(given, *command);
  return escape;
}

std::optional<Escape> escape_by_screen(const ExaminedCommand& given) {
  char* const* rest = given.places.program + 1;
  for (char* const* word = rest; *word != nullptr && **word == '-'; ++word) {
    if (is_among(*word, "-ls -list -wipe -v -version --version --help")) {
      return std::nullopt;
    }
  }
  const auto options = read_options(rest, {"STcehpst"});
  const bool attaches = has_any_letter(options, "Rrx");
  const bool sends = has_any_letter(options, "QX");
  const bool types = sends && skip_word(rest, "stuff");
  if ((sends && !types && !skip_word(rest, "screen exec")) ||
      (has_any_letter(options, "Dd") && !attaches && !sends && !has_any_letter(options, "m"))) {
    return std::nullopt;  // it starts nothing
  }
  // Inside a session, STY starts with the server's pid, and screen asks that for a new window.
  const auto session = parse_integer<pid_t>(split(environment_text("STY"), '.')[0]);
  const bool uses_session = session && !has_any_letter(options, "m");
  if (session && find_option(options, "-S") == nullptr && (uses_session || sends) &&
      runs_in_seat(*session, given.origin)) {
    return std::nullopt;
  }
  Escape escape = given.handed_over(Mark::terminal_server, "screen", "its server");
  if (!attaches && !sends && !uses_session) {
    // A new server is screen's own child, and so in the seat, unless the loader drops the shim.
    if (!gains_privileges(find_program(*given.places.program).value_or(""))) {
      return std::nullopt;
    }
    escape = given.handed_over(Mark::terminal_server, "screen", "a server with other privileges");
  }
  if (*rest == nullptr || attaches || **rest == '-') {
    escape.remedy = given.advice("inside it");
  } else if (types) {
    escape.remedy =
        given.rewritten(rest, rest + 1, {command_line(given.run_words()) + " " + *rest});
  } else {
    escape.remedy = given.rewritten(rest, rest, given.run_words());
  }
  return escape;
}

}  // namespace gpuseat::handoff
