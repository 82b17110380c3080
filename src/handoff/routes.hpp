#pragma once

#include "handoff/escape.hpp"
#include "handoff/wrappers.hpp"

// The kinds of program that find_escape knows.
namespace gpuseat::handoff {

// A command that is being examined, and the wording of its remedies.
struct ExaminedCommand {
  char* const* command;
  Unwrapped places;
  const Origin& origin;

  std::string_view name() const { return base_name(*places.program); }

  // This process's command line without the command. Empty if that is not how it ends.
  Words words_before() const;

  // The words that ask for the seat, up to and with "--".
  Words run_words() const;

  // "`what` hands the job to `whom`", with a remedy to be filled in.
  Escape handed_over(layout::Mark mark, std::string_view what, std::string_view whom) const;

  // The remedy of running the command with `replacement` for its words from `first` up to `last`.
  std::string rewritten(char* const* first, char* const* last, const Words& replacement) const;

  // The remedy of asking for the seat in `place`, where the command cannot be rewritten.
  std::string advice(std::string_view place) const;
};

std::optional<Escape> escape_by_container(const ExaminedCommand& given);
std::optional<Escape> escape_by_tmux(const ExaminedCommand& given);
std::optional<Escape> escape_by_screen(const ExaminedCommand& given);

// The full path of a program that was installed with this one.
std::string installed_program(std::string_view name);

}  // namespace gpuseat::handoff
