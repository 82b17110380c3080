#include "handoff/options.hpp"

#include <algorithm>

#include "util/text.hpp"

namespace gpuseat::handoff {
namespace {

// `word` is the option; its value is `attached`, or else the next word.
Option with_value(std::string name, std::string word, std::optional<std::string_view> attached,
                  char* const*& rest) {
  Option option{std::move(name), std::string(attached.value_or("")), {std::move(word)}};
  if (!attached && *rest != nullptr) {
    option.value = option.words.emplace_back(*rest++);
  }
  return option;
}

// A word such as -itv gives two options: its switches, and the letter with a value.
void read_letters(std::string_view letters, const Syntax& syntax, char* const*& rest,
                  std::vector<Option>& options) {
  const size_t equals = letters.find('=');
  const size_t valued = std::min(letters.find_first_of(syntax.valued_letters), equals - 1);
  if (const std::string switches = "-" + std::string(letters.substr(0, valued)); switches != "-") {
    options.push_back({switches, "", {switches}});
  }
  if (valued < letters.size()) {
    const std::string word = "-" + std::string(letters.substr(valued));
    const std::string name = word.substr(0, 2);
    const auto attached = std::string_view(word).substr(word[2] == '=' ? 3 : 2);
    options.push_back(
        with_value(name, word, word.size() > 2 ? std::optional(attached) : std::nullopt, rest));
  }
}

// Quotes a word for a shell. Control characters need $'...', as plain quotes do not read \n.
std::string pastable(const std::string& word) {
  if (printable(word) == word) {
    return shell_quote(word);
  }
  std::string escaped;
  for (const char letter : word) {
    if (letter == '\\' || letter == '\'') {
      escaped += '\\';
    }
    escaped += letter;
  }
  return "$'" + printable(escaped) + "'";
}

}  // namespace

bool is_among(std::string_view word, std::string_view list) {
  return std::ranges::count(split(list, ' '), word) > 0;
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

bool Option::has_letter(char letter) const {
  return !name.starts_with("--") && name.find(letter) != std::string::npos;
}

std::vector<Option> read_options(char* const*& rest, const Syntax& syntax) {
  std::vector<Option> options;
  while (*rest != nullptr && **rest == '-' && !is_among(*rest, "- --")) {
    const std::string word = *rest++;
    const size_t equals = word.find('=');
    if (!word.starts_with("--")) {
      read_letters(std::string_view(word).substr(1), syntax, rest, options);
    } else if (equals != std::string::npos) {
      options.push_back({word.substr(0, equals), word.substr(equals + 1), {word}});
    } else if (syntax.takes_value(word)) {
      options.push_back(with_value(word, word, std::nullopt, rest));
    } else {
      options.push_back({word, "", {word}});
    }
  }
  return options;
}

const Option* find_option(const std::vector<Option>& options, std::string_view names) {
  const auto found = std::ranges::find_if(
      options, [&](const Option& option) { return is_among(option.name, names); });
  return found != options.end() ? &*found : nullptr;
}

bool has_any_letter(const std::vector<Option>& options, std::string_view letters) {
  return std::ranges::any_of(options, [&](const Option& option) {
    return std::ranges::any_of(letters, [&](char letter) { return option.has_letter(letter); });
  });
}

bool skip_word(char* const*& rest, std::string_view choices) {
  if (*rest == nullptr || !is_among(*rest, choices)) {
    return false;
  }
  ++rest;
  return true;
}

std::string command_line(const Words& words) {
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) {
      line += ' ';
    }
    line += pastable(word);
  }
  return line;
}

}  // namespace gpuseat::handoff
