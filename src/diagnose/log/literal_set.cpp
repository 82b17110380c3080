#include "diagnose/log/literal_set.hpp"

#include <algorithm>
#include <cstring>

#include "util/error.hpp"

namespace gpuseat::diagnose {
namespace {

re2::RE2::Options literal_options() {
  re2::RE2::Options options(re2::RE2::Latin1);
  options.set_literal(true);
  options.set_max_mem(16 << 20);  // room for the whole automaton, which is built as it is used
  return options;
}

}  // namespace

LiteralSet::LiteralSet() : m_set(literal_options(), re2::RE2::UNANCHORED) {}

void LiteralSet::add(std::string literal) {
  m_set.Add(literal, nullptr);
  m_longest = std::max(m_longest, literal.size());
  m_literals.push_back(std::move(literal));
}

void LiteralSet::compile() {
  if (!m_set.Compile()) {
    throw Error("the rules have more text than RE2 can search for");
  }
}

std::vector<LiteralSet::Hit> LiteralSet::find(std::string_view text, size_t begin,
                                              size_t end) const {
  text = text.substr(0, end + m_longest);
  std::vector<int> present;
  m_set.Match({text.data() + begin, text.size() - begin}, &present);
  std::vector<Hit> hits;
  for (const size_t id : present) {
    const std::string& literal = m_literals[id];
    for (size_t position = begin; !literal.empty(); ++position) {
      const void* found =
          memmem(text.data() + position, text.size() - position, literal.data(), literal.size());
      if (found == nullptr || found >= text.data() + end) {
        break;
      }
      position = static_cast<const char*>(found) - text.data();
      hits.push_back({position, id});
    }
  }
  std::ranges::sort(hits);
  return hits;
}

}  // namespace gpuseat::diagnose
