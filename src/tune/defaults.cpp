#include "tune/defaults.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace gpuseat {
namespace {

constexpr char k_record[] = "GPUSEAT_OWN_VARIABLES";

}  // namespace

Defaults::Defaults(Environment& environment) : m_environment(environment) {
  for (const std::string_view word : split(environment_text(k_record), ' ')) {
    if (const size_t equals = word.find('='); equals != std::string_view::npos) {
      m_own[std::string(word.substr(0, equals))] = word.substr(equals + 1);
    }
  }
}

bool Defaults::is_own(const char* name) const {
  const auto found = m_own.find(name);
  return found != m_own.end() && found->second == environment_text(name);
}

bool Defaults::offer(const char* name, const std::string& value) {
  const std::string_view inherited = environment_text(name);
  const bool is_free = inherited.empty() || is_own(name);
  if (is_free || inherited == value) {
    m_environment.set(name, value);
  } else {
    m_environment.note_overruled(name, value);
  }
  if (is_free && value.find(' ') == std::string::npos) {
    m_own[name] = value;
  } else {
    m_own.erase(name);
  }
  return is_free || inherited == value;
}

bool Defaults::offer_flag(const char* name, std::string_view flag) {
  const std::string_view inherited = trim(environment_text(name));
  const auto meaning = [](std::string_view word) {
    return word.find('=') == std::string_view::npos ? fmt::format("{}=true", word)
                                                    : std::string(word);
  };
  std::string words(inherited);
  std::ranges::replace_if(
      words, [](char c) { return c == '\t' || c == '\n'; }, ' ');
  std::string theirs;
  for (const std::string_view word : split(words, ' ')) {
    if (split(word, '=')[0] == split(flag, '=')[0]) {
      theirs = meaning(word);
    }
  }
  // XLA takes a value that does not start with a flag for the name of a file of flags.
  const bool names_file = !inherited.empty() && !inherited.starts_with("--");
  if (names_file || (!theirs.empty() && theirs != meaning(flag))) {
    m_environment.note_overruled(name, std::string(flag));
    return false;
  }
  const std::string merged(trim(m_environment.value_of(name)));
  m_environment.set(name, !theirs.empty()  ? merged
                          : merged.empty() ? std::string(flag)
                                           : fmt::format("{} {}", merged, flag));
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
