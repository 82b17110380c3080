#include "cli/manual/completions.hpp"

#include <algorithm>

#include "util/error.hpp"
#include "util/text.hpp"

namespace gpuseat::manual {
namespace {

// Those in lower case, which stand for themselves: "N|all" has "all".
std::vector<std::string> literal_words(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace_if(
      spaced,
      [](char letter) {
        return std::string_view("|()[],.:;").find(letter) != std::string_view::npos;
      },
      ' ');
  std::vector<std::string> words;
  for (const std::string_view word : split(spaced, ' ')) {
    if (!word.empty() && word[0] >= 'a' && word[0] <= 'z' && std::ranges::count(words, word) == 0) {
      words.emplace_back(word);
    }
  }
  return words;
}

bool accepts(const Setting& setting, const std::string& text) {
  try {
    Request request;
    setting.apply(request, {text, Source::flag, ""});
    return true;
  } catch (const Error&) {
    return false;
  }
}

Offer offer_named(std::string_view value_name) {
  const auto names = [&](std::string_view word) {
    return value_name.find(word) != std::string_view::npos;
  };
  if (names("DIR")) {
    return {Offer::Kind::directories};
  }
  if (names("FILE") || names("PATH") || names("LOG")) {
    return {Offer::Kind::files};
  }
  return {.words = join(literal_words(value_name), " ")};
}

}  // namespace

std::string completion_script(std::string_view shell) {
  if (shell != "bash" && shell != "zsh" && shell != "fish") {
    throw Error("there are no completions for '{}'", shell).with_remedy("choose bash, zsh or fish");
  }
  if (shell == "bash") {
    return bash_script();
  }
  return shell == "zsh" ? zsh_script() : fish_script();
}

// A setting's help names its choices, and its parser knows which of the help's words those are.
Offer offer_for(const cli::FlagHelp& flag) {
  if (flag.setting == nullptr || accepts(*flag.setting, "anything")) {
    return offer_named(flag.value_name);
  }
  auto words = literal_words(fmt::format("{} {}", flag.value_name, flag.help));
  std::erase_if(words, [&](const std::string& word) { return !accepts(*flag.setting, word); });
  return {.words = join(words, " ")};
}

Offer offer_for(const cli::Command& command) {
  return (command.takes & cli::Command::k_program) != 0 ? Offer{Offer::Kind::program}
                                                        : offer_named(command.operands);
}

std::vector<CommandGroup> command_groups() {
  std::vector<CommandGroup> groups;
  for (const cli::Command* command : cli::commands()) {
    const std::string_view word = split(command->name, ' ')[0];
    const auto known = std::ranges::find(groups, word, &CommandGroup::word);
    (known != groups.end() ? *known : groups.emplace_back(CommandGroup{word}))
        .commands.push_back(command);
  }
  return groups;
}

std::string_view brief(std::string_view help) {
  help = help.substr(0, help.find(". "));
  return help.ends_with('.') ? help.substr(0, help.size() - 1) : help;
}

}  // namespace gpuseat::manual
