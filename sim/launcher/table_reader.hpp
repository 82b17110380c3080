#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace sim {

// Typed access to one TOML table, with errors that name the file and line.
class TableReader {
public:
  TableReader(const toml::table& table, std::string file, const std::set<std::string_view>& keys)
      : m_table(table), m_file(std::move(file)) {
    for (const auto& [key, value] : table) {
      if (!keys.contains(key.str())) {
        fail(key.str(), fmt::format("is not a known key; use {}", fmt::join(keys, ", ")));
      }
    }
  }

  [[noreturn]] void fail(std::string_view key, std::string_view problem) const {
    const toml::node* node = m_table.get(key);
    const auto line = (node != nullptr ? node->source() : m_table.source()).begin.line;
    throw std::runtime_error(fmt::format("{}:{}: '{}' {}", m_file, line, key, problem));
  }

  // A key with no fallback is required.
  int integer(std::string_view key, int low, int high, std::optional<int> fallback = {}) const {
    if (fallback && !m_table.contains(key)) {
      return *fallback;
    }
    const auto number = exact<int64_t>(key, "an integer");
    if (number < low || number > high) {
      fail(key, fmt::format("must be between {} and {}", low, high));
    }
    return static_cast<int>(number);
  }

  std::string text(std::string_view key, const std::optional<std::string>& fallback = {}) const {
    return fallback && !m_table.contains(key) ? *fallback : exact<std::string>(key, "a string");
  }

  bool flag(std::string_view key, bool fallback = false) const {
    return m_table.contains(key) ? exact<bool>(key, "true or false") : fallback;
  }

  std::vector<std::string> texts(std::string_view key) const {
    std::vector<std::string> result;
    for (const toml::node* item : items(key, toml::node_type::string, "a list of strings")) {
      result.push_back(item->as_string()->get());
    }
    return result;
  }

  std::vector<TableReader> tables(std::string_view key,
                                  const std::set<std::string_view>& keys) const {
    std::vector<TableReader> result;
    for (const toml::node* item : items(key, toml::node_type::table, "a list of [[tables]]")) {
      result.emplace_back(*item->as_table(), m_file, keys);
    }
    return result;
  }

private:
  template <typename Value>
  Value exact(std::string_view key, std::string_view kind) const {
    if (const auto* value = m_table.get_as<Value>(key)) {
      return value->get();
    }
    fail(key, m_table.contains(key) ? fmt::format("must be {}", kind) : "is missing");
  }

  std::vector<const toml::node*> items(std::string_view key, toml::node_type type,
                                       std::string_view kind) const {
    std::vector<const toml::node*> result;
    if (m_table.contains(key)) {
      const toml::array* array = m_table.get_as<toml::array>(key);
      if (array == nullptr || !(array->empty() || array->is_homogeneous(type))) {
        fail(key, fmt::format("must be {}", kind));
      }
      for (const toml::node& item : *array) {
        result.push_back(&item);
      }
    }
    return result;
  }

  const toml::table& m_table;
  std::string m_file;
};

}  // namespace sim
