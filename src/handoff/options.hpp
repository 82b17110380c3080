#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reads and writes other programs' command lines.
namespace gpuseat::handoff {

using Words = std::vector<std::string>;

// Whether the word is in the list. Lists are strings with spaces, as tables of pointers would be
// relocated at every launch.
bool is_among(std::string_view word, std::string_view list);

std::string_view base_name(std::string_view path);

// Which of a program's options take a value, which is needed to find where its options end.
// `listed` has the long options that do, or with `lists_switches` those that do not.
struct Syntax {
  std::string_view valued_letters;
  std::string_view listed;
  bool lists_switches = false;

  bool takes_value(std::string_view name) const { return is_among(name, listed) != lists_switches; }
};

// One option of a command line, with its value.
struct Option {
  std::string name;  // "-it" for several switches in one word
  std::string value;
  Words words;  // as it was written

  bool has_letter(char letter) const;
};

// Up to the first operand, or to "--". Leaves `rest` there.
std::vector<Option> read_options(char* const*& rest, const Syntax& syntax);

// Null if there is none.
const Option* find_option(const std::vector<Option>& options, std::string_view names);
bool has_any_letter(const std::vector<Option>& options, std::string_view letters);

// Moves past the next word if it is one of these.
bool skip_word(char* const*& rest, std::string_view choices);

// One line that is safe on a terminal, and gives these words back when pasted into a shell.
std::string command_line(const Words& words);

}  // namespace gpuseat::handoff
