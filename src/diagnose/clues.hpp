#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpuseat::diagnose {

// Named facts about a failure, which fill in its fixes. The first value given for a name stands;
// a name ending in "_list" keeps several. A clue with an empty value is a flag.
class Clues {
public:
  Clues() = default;
  Clues(std::initializer_list<std::pair<std::string_view, std::string_view>> clues) {
    for (const auto& [name, value] : clues) {
      add(name, value);
    }
  }

  void add(std::string_view name, std::string_view value = "") {
    constexpr size_t k_longest_list = 12;
    std::vector<std::string>& values = m_values[std::string(name)];
    if (values.size() < (name.ends_with("_list") ? k_longest_list : 1) &&
        std::ranges::find(values, value) == values.end()) {
      values.emplace_back(value);
    }
  }

  void add(const Clues& others) {
    for (const auto& [name, values] : others.m_values) {
      for (const std::string& value : values) {
        add(name, value);
      }
    }
  }

  bool has(std::string_view name) const { return m_values.contains(name); }

  std::span<const std::string> all(std::string_view name) const {
    const auto found = m_values.find(name);
    return found != m_values.end() ? found->second : std::span<const std::string>();
  }

  // Empty if there is none.
  std::string get(std::string_view name) const { return has(name) ? all(name)[0] : ""; }

private:
  std::map<std::string, std::vector<std::string>, std::less<>> m_values;
};

}  // namespace gpuseat::diagnose
