#include "handoff/escape.hpp"

#include <fmt/core.h>

#include "handoff/routes.hpp"
#include "util/installation.hpp"
#include "util/programs.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::handoff {
namespace {

using layout::Mark;

// With gpuseat's full path, for where PATH differs, as under systemd or sudo.
Words run_words_with_path(const ExaminedCommand& given) {
  Words words = given.run_words();
  words[0] = installed_program("gpuseat");
  return words;
}

std::optional<Escape> escape_by_systemd(const ExaminedCommand& given) {
  char* const* rest = given.places.program + 1;
  const auto options = read_options(
      rest, {"CEHMpu",
             "--background --capsule --description --expand-environment --gid --host --job-mode "
             "--json --machine --nice --on-active --on-boot --on-calendar --on-startup "
             "--on-unit-active --on-unit-inactive --path-property --property --service-type "
             "--setenv --slice --socket-property --timer-property --uid --unit "
             "--working-directory"});
  skip_word(rest, "--");
  // A scope's command is started by systemd-run itself.
  if (*rest == nullptr || find_option(options, "--scope") != nullptr) {
    return std::nullopt;
  }
  Escape escape = given.handed_over(Mark::job_server, "systemd-run", "systemd");
  escape.remedy = given.rewritten(rest, rest, run_words_with_path(given));
  return escape;
}

// Queues and ssh. Their job cannot be found among their arguments, so the remedy is only advice.
std::optional<Escape> escape_by_queue(const ExaminedCommand& given) {
  const std::string_view name = given.name();
  char* const* rest = given.places.program + 1;
  const auto options = read_options(rest, {});
  const auto queued = [&](std::string_view whom, std::string_view place) {
    Escape escape = given.handed_over(Mark::job_server, name, whom);
    escape.remedy = given.advice(place);
    return escape;
  };
  const bool has_operand = *rest != nullptr;
  if ((name == "batch" || (name == "at" && has_operand)) && !has_any_letter(options, "Vcdhlr")) {
    return queued("atd", fmt::format("in the text that {} reads", name));
  }
  if ((name == "pueue" && skip_word(rest, "add")) ||
      (name == "tsp" && has_operand && !has_any_letter(options, "CKSUVchikloprstuw"))) {
    return queued("its server", "in the command that you queue");
  }
  // A job that starts these itself is usually submitting the next job, or reaching its other hosts.
  if (given.origin.seat.empty() && is_among(name, "sbatch qsub bsub")) {
    return queued("the scheduler", "in the batch script");
  }
  if (given.origin.seat.empty() && name == "ssh" && has_operand) {
    return queued("sshd", "in the command that ssh runs");
  }
  return std::nullopt;
}

// When root runs sudo, it gains no privileges, so the shim is loaded and the job keeps its seat.
std::optional<Escape> escape_by_sudo(const ExaminedCommand& given) {
  if (given.places.sudo == nullptr || given.name() == "gpuseat" ||
      !gains_privileges(find_program(*given.places.sudo).value_or(""))) {
    return std::nullopt;
  }
  const std::string cause = fmt::format("{} starts {} with an environment of its own",
                                        base_name(*given.places.sudo), given.name());
  char* const* program = given.places.program;
  return Escape{Mark::other_user,
                cause,
                {fmt::format("the job escapes its seat: {}, where it can use any GPU", cause)},
                given.rewritten(program, program, run_words_with_path(given))};
}

std::optional<Escape> escape_by_server(const ExaminedCommand& given) {
  if (given.name() == "tmux") {
    return escape_by_tmux(given);
  }
  if (given.name() == "screen") {
    return escape_by_screen(given);
  }
  if (given.name() == "systemd-run") {
    return escape_by_systemd(given);
  }
  return escape_by_queue(given);
}

}  // namespace

Words Escape::lines() const {
  Words all = warnings;
  if (!all.empty()) {
    all.push_back(remedy);
  }
  return all;
}

Words ExaminedCommand::words_before() const {
  constexpr size_t k_longest = 1 << 22;
  std::string line = read_file("/proc/self/cmdline", k_longest).value_or("");
  std::string ending;
  for (char* const* word = command; *word != nullptr; ++word) {
    ending.append(1, '\0').append(*word);
  }
  if (!line.ends_with(ending + '\0')) {
    return {};
  }
  line.resize(line.size() - ending.size() - 1);
  const auto words = split(line, '\0');
  return {words.begin(), words.end()};
}

Words ExaminedCommand::run_words() const {
  Words words = origin.seat.empty() ? words_before() : origin.run;
  if (words.empty()) {
    words = {"gpuseat", "run"};
  }
  if (words.back() != "--") {
    words.emplace_back("--");
  }
  return words;
}

Escape ExaminedCommand::handed_over(Mark mark, std::string_view what, std::string_view whom) const {
  const std::string cause = fmt::format("{} hands the job to {}", what, whom);
  return {mark,
          cause,
          {fmt::format("the job escapes its seat: {}, which runs it with no seat", cause)}};
}

std::string ExaminedCommand::rewritten(char* const* first, char* const* last,
                                       const Words& replacement) const {
  Words words(command, first);
  words.insert(words.end(), replacement.begin(), replacement.end());
  for (; *last != nullptr; ++last) {
    words.emplace_back(*last);
  }
  return fmt::format("to give it a seat, run this instead{}: {}",
                     origin.seat.empty() ? "" : ", outside gpuseat", command_line(words));
}

std::string ExaminedCommand::advice(std::string_view place) const {
  return fmt::format("to give it a seat, start {} without gpuseat, and {} write: {} COMMAND",
                     name(), place, command_line(run_words()));
}

std::string installed_program(std::string_view name) {
  // This program is in bin, in lib/gpuseat, or in a sweep's copy of that.
  std::string directory = program_path().substr(0, program_path().rfind('/'));
  if (constexpr std::string_view k_library = "/lib/gpuseat"; directory.ends_with(k_library)) {
    directory.replace(directory.size() - k_library.size(), k_library.size(), "/bin");
  }
  if (std::string path = fmt::format("{}/{}", directory, name); file_exists(path)) {
    return path;
  }
  return find_program(std::string(name)).value_or(std::string(name));
}

std::optional<Escape> find_escape(char* const* command, const Origin& origin) {
  const ExaminedCommand given{command, unwrap(command), origin};
  if (is_among(
          given.name(),
          "apptainer docker docker-compose enroot nerdctl podman podman-compose singularity")) {
    return escape_by_container(given);
  }
  if (auto escape = escape_by_server(given)) {
    return escape;
  }
  return escape_by_sudo(given);
}

}  // namespace gpuseat::handoff
