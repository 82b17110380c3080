#include "prepare/tuning/defaults.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "util/text.hpp"

namespace gpuseat {
namespace {

constexpr char k_record[] = "GPUSEAT_OWN_VARIABLES";

bool is_blank(char c) {
  return c == ' ' || c == '\t' || c == '\n';
}

// XLA silently stops at the first word that is no flag, and a widely pasted value has one.
std::string_view flags_read_of(std::string_view text) {
  char quote = 0;
  for (size_t at = 1; at < text.size(); ++at) {
    const char c = text[at];
    if (quote != 0) {
      if (c == quote) {
        quote = 0;
      }
    } else if (text[at - 1] == '=' && (c == '"' || c == '\'')) {
      quote = c;
    } else if (is_blank(text[at - 1]) && !is_blank(c) && c != '-') {
      return trim(text.substr(0, at));
    }
  }
  return text;
}

std::string meaning_of(std::string_view flag) {
  const auto parts = split(flag, '=');
  return parts.size() == 1 || parts[1] == "1" ? "true" : lowercase(parts[1]);
}

}  // namespace

Defaults::Defaults(Environment& environment) : m_environment(environment) {
  for (const std::string_view word : split(inherited(k_record), ' ')) {
    if (const size_t equals = word.find('='); equals != std::string_view::npos) {
      m_own[std::string(word.substr(0, equals))] = word.substr(equals + 1);
    }
  }
}

bool Defaults::is_own(const char* name) const {
  const auto found = m_own.find(name);
  return found != m_own.end() && found->second == inherited(name);
}

bool Defaults::offer(const char* name, const std::string& value) {
  const std::string_view theirs = inherited(name);
  const bool is_free = theirs.empty() || is_own(name);
  if (is_free || theirs == value) {
    m_environment.set(name, value);
  } else {
    m_environment.note_overruled(name, value);
  }
  if (is_free && value.find(' ') == std::string::npos) {
    m_own[name] = value;
  } else {
    m_own.erase(name);
  }
  return is_free || theirs == value;
}

bool Defaults::offer_flag(const char* name, std::string_view flag) {
  const std::string flags(trim(m_environment.value_of(name)));
  const std::string_view read = flags_read_of(flags);
  std::string words(read);
  std::ranges::replace_if(words, is_blank, ' ');
  std::optional<std::string> theirs;
  for (const std::string_view word : split(words, ' ')) {
    if (split(word, '=')[0] == split(flag, '=')[0]) {
      theirs = meaning_of(word);
    }
  }
  // XLA takes a value that does not start with a flag for the name of a file of flags.
  const bool names_file = !flags.empty() && !flags.starts_with("--");
  if (names_file || (theirs && *theirs != meaning_of(flag))) {
    m_environment.note_overruled(name, std::string(flag));
    return false;
  }
  const std::string merged = fmt::format("{} {}{}", read, flag, flags.substr(read.size()));
  m_environment.set(name, theirs ? flags : std::string(trim(merged)));
  return true;
}

void Defaults::withdraw(const char* name) {
  if (is_own(name)) {
    m_environment.unset(name);
    m_own.erase(name);
  }
}

void Defaults::hand_down() {
  std::vector<std::string> words;
  words.reserve(m_own.size());
  for (const auto& [name, value] : m_own) {
    words.push_back(fmt::format("{}={}", name, value));
  }
  if (words.empty()) {
    m_environment.unset(k_record);
  } else {
    m_environment.set(k_record, join(words, " "));
  }
}

}  // namespace gpuseat
