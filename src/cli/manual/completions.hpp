#pragma once

#include "cli/help.hpp"

namespace gpuseat::manual {

// Throws for a shell other than bash, zsh or fish.
std::string completion_script(std::string_view shell);

// What can be offered for a flag's value, or for a command's operands.
struct Offer {
  enum class Kind { words, files, directories, program };

  Kind kind = Kind::words;
  std::string words;  // separated by spaces; there may be none
};

Offer offer_for(const cli::FlagHelp& flag);
Offer offer_for(const cli::Command& command);

// The first word of a command's name, with those that can follow it: "kernel", and its two.
struct CommandGroup {
  std::string_view word;
  std::vector<const cli::Command*> commands;

  bool has_second_words() const { return commands[0]->name != word; }
  std::string_view second_word(const cli::Command& command) const {
    return command.name.substr(word.size() + 1);
  }
};

std::vector<CommandGroup> command_groups();

// The first sentence, for a menu.
std::string_view brief(std::string_view help);

std::string bash_script();
std::string zsh_script();
std::string fish_script();

}  // namespace gpuseat::manual
