#include <fmt/core.h>

#include "cli/manual/completions.hpp"

namespace gpuseat::manual {
namespace {

constexpr char k_fish_functions[] = R"fish(# Completions for fish, from 'gpuseat completion fish'.

# Whether the words before the cursor are just $argv.
function __gpuseat_after
    set -l words (commandline -opc)
    set -e words[1]
    test "$words" = "$argv"
end

# Prints the user's own command as far as it is typed, and fails unless the cursor is in it.
function __gpuseat_program
    set -l words (commandline -opc)
    set -e words[1]
    set -l valued
    switch "$words "
{}        case '*'
            return 1
    end
    while string match -q -- '-*' "$words[1]"; and test "$words[1]" != --
        if contains -- $words[1] $valued
            set -q words[2]; or return 1
            set -e words[1]
        end
        set -e words[1]
    end
    if test "$words[1]" = --
        set -e words[1]
    else if not set -q words[1]; and string match -q -- '-*' (commandline -ct)
        return 1
    end
    string join -- ' ' (string escape -- $words) (commandline -ct)
    return 0
end

# Whether the cursor is among the options and operands of the command $argv.
function __gpuseat_in
    set -l words (commandline -opc)
    set -e words[1]
    string match -q -- "$argv *" "$words "; and not __gpuseat_program >/dev/null
end

complete -c gpuseat -f
complete -c gpuseat -n '__gpuseat_program >/dev/null' -a '(complete -C (__gpuseat_program))'
complete -c gpuseat -n __gpuseat_after -l help -d 'Show the commands'
complete -c gpuseat -n __gpuseat_after -l version -d 'Show the release'
)fish";

std::string fish_quote(std::string_view text) {
  std::string result = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') {
      result += '\\';
    }
    result += letter;
  }
  return result + "'";
}

std::string offer_options(const Offer& offer) {
  if (offer.kind == Offer::Kind::files) {
    return " -F";
  }
  if (offer.kind == Offer::Kind::directories) {
    return " -f -a '(__fish_complete_directories)'";
  }
  return offer.words.empty() ? " -f" : " -f -a " + fish_quote(offer.words);
}

std::string word_rule(std::string_view before, std::string_view word, std::string_view summary) {
  return fmt::format("complete -c gpuseat -n '__gpuseat_after {}' -a {} -d {}\n", before, word,
                     fish_quote(brief(summary)));
}

std::string rules_for(const cli::Command& command) {
  const std::string start = fmt::format("complete -c gpuseat -n '__gpuseat_in {}'", command.name);
  std::string text;
  for (const cli::FlagHelp& flag : describe_flags(command)) {
    text += fmt::format("{} -l {}{}{} -d {}\n", start, flag.name,
                        flag.letter != 0 ? fmt::format(" -s {}", flag.letter) : "",
                        flag.needs_value() ? " -r" + offer_options(offer_for(flag)) : "",
                        fish_quote(brief(flag.help)));
  }
  return command.operands.empty() ? text : text + start + offer_options(offer_for(command)) + "\n";
}

// The flags that take a value tell where the user's command starts.
std::string program_case(const cli::Command& command, int name_words) {
  std::string valued;
  for (const cli::FlagHelp& flag : describe_flags(command)) {
    if (flag.needs_value()) {
      valued += " --" + flag.name + (flag.letter != 0 ? fmt::format(" -{}", flag.letter) : "");
    }
  }
  return fmt::format(
      "        case '{} *'\n            set -e words[1..{}]\n            set valued{}\n",
      command.name, name_words, valued);
}

}  // namespace

std::string fish_script() {
  std::string cases;
  std::string rules;
  for (const CommandGroup& group : command_groups()) {
    rules += "\n" + word_rule("", group.word, group.commands[0]->summary);
    for (const cli::Command* command : group.commands) {
      if (group.has_second_words()) {
        rules += word_rule(group.word, group.second_word(*command), command->summary);
      }
      if (offer_for(*command).kind == Offer::Kind::program) {
        cases += program_case(*command, group.has_second_words() ? 2 : 1);
      }
      rules += rules_for(*command);
    }
  }
  return fmt::format(k_fish_functions, cases) + rules;
}

}  // namespace gpuseat::manual
