#pragma once

#include <re2/set.h>

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace gpuseat::diagnose {

// Finds where any of hundreds of strings occur. One pass of RE2::Set tells which of them a text
// has, and only those are then searched for.
class LiteralSet {
public:
  // One place where a string occurs.
  struct Hit {
    size_t position;
    size_t id;

    // NOLINTNEXTLINE(modernize-use-nullptr): it objects to the 0 that the compiler writes
    auto operator<=>(const Hit&) const = default;
  };

  LiteralSet();

  // Ids count from 0, in the order of adding. Call compile() after the last.
  void add(std::string literal);
  void compile();

  // Stops reporting a string.
  void remove(size_t id) { m_literals[id].clear(); }

  // Each string that starts in [begin, end), in order of position.
  std::vector<Hit> find(std::string_view text, size_t begin, size_t end) const;

private:
  re2::RE2::Set m_set;
  std::vector<std::string> m_literals;
  size_t m_longest = 0;
};

}  // namespace gpuseat::diagnose
