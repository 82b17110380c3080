#include "sweep/lines.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "handoff/container_command.hpp"
#include "handoff/escape.hpp"
#include "util/text.hpp"

namespace gpuseat::sweep {

std::vector<std::string> apparent_words(std::string_view command) {
  std::string text(command);
  for (size_t at = 0; (at = text.find("\\\n", at)) != std::string::npos;) {
    text.erase(at, 2);
  }
  std::ranges::replace(text, '\t', ' ');
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    const bool is_assignment = words.empty() && word.find('=') != std::string_view::npos;
    if (!word.empty() && !is_assignment) {
      words.emplace_back(word);
    }
  }
  return words;
}

std::optional<std::string> background_warning(std::span<const Job> jobs) {
  for (const Job& job : jobs) {
    const std::string_view command = job.command;
    if (command.ends_with('&') && !command.ends_with("\\&") && !command.ends_with("&&")) {
      return fmt::format("line {} ends in &, so it will count as done at once; remove the &",
                         job.line);
    }
  }
  return std::nullopt;
}

std::vector<std::string> escape_warnings(std::span<const Job> jobs) {
  constexpr size_t k_enough_of_command = 4096;
  for (const Job& job : jobs) {
    auto words = apparent_words(std::string_view(job.command).substr(0, k_enough_of_command));
    if (words.empty()) {
      continue;
    }
    auto escape = handoff::find_escape(as_arguments(words).data());
    if (!escape || escape->warnings.empty()) {
      continue;
    }
    // run's remedy rewrites the command, which takes the words as the shell will see them.
    if (escape->mark == layout::Mark::container_with_other_gpus) {
      escape->remedy = fmt::format("to keep it in its seat, drop that and put {} before the engine",
                                   container::k_helper);
    } else if (escape->mark == layout::Mark::container_server) {
      escape->remedy =
          fmt::format("to keep it in its seat, start a new container with {}", container::k_helper);
    } else {
      escape->remedy = "to keep it in its seat, let the line start the job itself";
    }
    std::vector<std::string> warnings = escape->lines();
    for (std::string& warning : warnings) {
      warning = fmt::format("line {}: {}", job.line, warning);
    }
    return warnings;
  }
  return {};
}

}  // namespace gpuseat::sweep
