#include "diagnose/pattern.hpp"

#include <re2/re2.h>

#include <cctype>

#include "util/error.hpp"

namespace gpuseat::diagnose {
namespace {

// The length of the atom at the start of `text`: a character, an escape, a class or a group.
size_t atom_length(std::string_view text) {
  if (text[0] == '\\') {
    return text.starts_with("\\x") ? 4 : 2;
  }
  if (text[0] != '[' && text[0] != '(') {
    return 1;
  }
  const bool is_class = text[0] == '[';
  size_t length = 1;
  while (length < text.size() && text[length] != (is_class ? ']' : ')')) {
    const bool is_plain = is_class && text[length] != '\\';
    length += is_plain ? 1 : atom_length(text.substr(length));
  }
  return length + 1;
}

std::string_view take(std::string_view& text, size_t length) {
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  return taken;
}

std::string longest_literal(std::string_view rest) {
  std::string longest;
  std::string run;
  while (!rest.empty()) {
    const std::string_view atom = take(rest, atom_length(rest));
    if (atom == "|") {
      return "";
    }
    const std::string_view repeat =
        take(rest, rest.starts_with('{') ? rest.find('}') + 1 : rest.find_first_not_of("?*+"));
    const bool escaped = atom.size() == 2 && atom[0] == '\\' && std::ispunct(atom[1]) != 0;
    const bool plain = atom.size() == 1 && atom.find_first_of(".^$?") == std::string_view::npos;
    if ((escaped || plain) && repeat.empty()) {
      run += atom.back();
    } else {
      run.clear();
    }
    std::string candidate = run;
    if (atom.starts_with("(?P<") && repeat.empty()) {
      const size_t start = atom.find('>') + 1;
      candidate = longest_literal(atom.substr(start, atom.size() - start - 1));
    }
    if (candidate.size() > longest.size()) {
      longest = std::move(candidate);
    }
  }
  return longest;
}

}  // namespace

std::string Pattern::literal() const {
  return longest_literal(m_expression);
}

const re2::RE2& Pattern::compiled() const {
  if (!m_compiled) {
    re2::RE2::Options options(re2::RE2::Latin1);
    options.set_log_errors(false);
    options.set_max_mem(256 << 10);  // each has a cache of its own, and there are hundreds
    m_compiled = std::make_shared<re2::RE2>(m_expression, options);
  }
  if (!m_compiled->ok()) {
    throw Error("the pattern '{}' is invalid: {}", m_expression, m_compiled->error());
  }
  return *m_compiled;
}

bool Pattern::matches(std::string_view text) const {
  return re2::RE2::PartialMatch({text.data(), text.size()}, compiled());
}

std::optional<std::string_view> Pattern::find(std::string_view text) const {
  re2::StringPiece match;
  if (!compiled().Match({text.data(), text.size()}, 0, text.size(), re2::RE2::UNANCHORED, &match,
                        1)) {
    return std::nullopt;
  }
  return std::string_view(match.data(), match.size());
}

bool Pattern::capture(std::string_view text, Clues& clues) const {
  if (!matches(text)) {
    return false;
  }
  const int count = compiled().NumberOfCapturingGroups() + 1;
  std::vector<re2::StringPiece> groups(count);
  compiled().Match({text.data(), text.size()}, 0, text.size(), re2::RE2::UNANCHORED, groups.data(),
                   count);
  for (const auto& [name, index] : compiled().NamedCapturingGroups()) {
    if (groups[index].data() != nullptr) {
      clues.add(name, {groups[index].data(), groups[index].size()});
    }
  }
  return true;
}

std::string Pattern::extract(std::string_view text) const {
  Clues clues;
  capture(text, clues);
  return clues.get("it");
}

}  // namespace gpuseat::diagnose
