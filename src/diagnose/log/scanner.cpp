#include "diagnose/log/scanner.hpp"

#include <cstring>

#include "util/error.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

// A longer line is seen through a window that reaches this far each way from a literal.
constexpr size_t k_reach = 1024;
constexpr size_t k_longest_evidence = 400;
constexpr size_t k_long_literal = 20;
// Later repeats are only counted.
constexpr unsigned k_lines_read_for_clues = 32;

uint64_t count_lines(std::string_view text) {
  // In this form compilers vectorise it with one lane for each byte.
  constexpr size_t k_block = 224;
  uint64_t total = 0;
  for (; text.size() >= k_block; text.remove_prefix(k_block)) {
    uint8_t count = 0;
    for (size_t index = 0; index < k_block; ++index) {
      count += text[index] == '\n' ? 1 : 0;
    }
    total += count;
  }
  return total + std::ranges::count(text, '\n');
}

// A carriage return ends a line too: a progress bar writes each of its states after one.
std::string_view line_around(std::string_view text, size_t position) {
  const char* begin = text.data() + position - std::min(position, k_reach);
  const char* const middle = text.data() + position;
  const char* end = text.data() + std::min(position + k_reach, text.size());
  for (const char separator : {'\n', '\r'}) {
    if (const void* before = memrchr(begin, separator, middle - begin)) {
      begin = static_cast<const char*>(before) + 1;
    }
    if (const void* after = std::memchr(middle, separator, end - middle)) {
      end = static_cast<const char*>(after);
    }
  }
  return {begin, end};
}

std::string as_one_line(std::string_view text) {
  std::string line;
  for (const char c : text) {
    if (c != ' ' && c != '\n' && c != '\r') {
      line += c;
    } else if (!line.ends_with(' ')) {
      line += ' ';
    }
  }
  return line;
}

bool any_matches(const Patterns& patterns, std::string_view line) {
  return std::ranges::any_of(patterns, [&](const Pattern& each) { return each.matches(line); });
}

// The line, or of a long one the part around the match.
std::string excerpt(std::string_view line, size_t match) {
  constexpr size_t k_lead = 120;
  const auto whole_character = [&](size_t position) {
    while (position < line.size() && (line[position] & 0xc0) == 0x80) {
      ++position;
    }
    return position;
  };
  const bool cut = line.size() > k_longest_evidence && match > k_lead;
  const size_t begin = cut ? whole_character(match - k_lead) : 0;
  const size_t end = whole_character(std::min(begin + k_longest_evidence, line.size()));
  std::string text(trim(line.substr(begin, end - begin)));
  std::ranges::replace(text, '\t', ' ');
  return (cut ? "..." : "") + text + (end < line.size() ? "..." : "");
}

}  // namespace

Scanner::Scanner() {
  m_matches.causes.resize(rules().causes.size());
  m_matches.harmless.resize(rules().harmless.size());
  for (size_t index = 0; index < rules().causes.size(); ++index) {
    const Cause& cause = rules().causes[index];
    RuleMatch* rule_match = &m_matches.causes[index];
    add(cause.errors, rule_match, &cause, Strength::error);
    add(cause.warnings, rule_match, &cause, Strength::warning);
    add(cause.symptoms, rule_match, &cause, Strength::symptom);
  }
  for (size_t index = 0; index < rules().harmless.size(); ++index) {
    add(rules().harmless[index].patterns, &m_matches.harmless[index], nullptr, Strength::warning);
  }
  add(rules().clues, nullptr, nullptr, Strength::symptom);
  m_literals.compile();
}

void Scanner::add(const Patterns& patterns, RuleMatch* rule_match, const Cause* cause,
                  Strength strength) {
  for (const Pattern& pattern : patterns) {
    const std::string literal = pattern.literal();
    if (literal.empty()) {
      throw Error("the pattern '{}' has no literal text to search for", pattern.expression());
    }
    // Each half of a long literal is searched for, as wrapping the line can break only one of them.
    const size_t half =
        cause != nullptr && literal.size() >= k_long_literal ? literal.size() / 2 : 0;
    for (const std::string& part : {literal.substr(half), literal.substr(0, half)}) {
      if (!part.empty()) {
        m_literals.add(part);
        m_target_of.push_back(m_targets.size());
      }
    }
    m_targets.push_back({&pattern, rule_match, cause, strength, half > 0});
  }
}

void Scanner::begin_file(std::string name) {
  m_file = std::move(name);
  m_dropped += m_text.size() + 1;
  m_text.clear();
  m_scanned = m_counted = 0;
  m_line = 1;
}

void Scanner::feed(std::string_view text) {
  m_text += text;
  if (m_text.size() < m_scanned + 6 * k_reach) {
    return;
  }
  scan(m_text.size() - 3 * k_reach);
  const size_t done = m_scanned - 3 * k_reach;
  line_number(done);
  m_text.erase(0, done);
  m_dropped += done;
  m_scanned -= done;
  m_counted = 0;
}

void Scanner::end_file() {
  scan(m_text.size());
}

void Scanner::scan(size_t end) {
  for (const auto& [position, id] : m_literals.find(m_text, m_scanned, end)) {
    examine(id, position);
  }
  m_scanned = end;
}

void Scanner::examine(size_t id, size_t position) {
  Target& target = m_targets[m_target_of[id]];
  if (m_dropped + position < target.searched_to) {
    return;
  }
  const std::string_view line = line_around(m_text, position);
  const size_t end = line.data() + line.size() - m_text.data();
  // Where the window cuts the line, a later match may lie across its end.
  target.searched_to = m_dropped + (end - position < k_reach ? end : position + k_reach / 2);
  if (target.rule_match == nullptr) {
    if (target.pattern->capture(line, m_matches.clues) &&
        ++target.captures == k_lines_read_for_clues) {
      target.searched_to = UINT64_MAX;
      m_literals.remove(id);
    }
  } else if (target.pattern->matches(line)) {
    record(target, line, line);
  } else if (target.may_be_wrapped) {
    const std::string_view text = m_text;
    const size_t before = text.substr(0, line.data() - text.data()).find_last_not_of("\r\n");
    const size_t after = text.find_first_not_of("\r\n", end);
    if (before != std::string_view::npos) {
      examine_wrapped(target, line_around(text, before), line);
    }
    if (after != std::string_view::npos) {
      examine_wrapped(target, line, line_around(text, after));
    }
  }
}

void Scanner::examine_wrapped(const Target& target, std::string_view first,
                              std::string_view second) {
  // Not across a blank line, nor the edge of a window.
  const std::string_view between(first.end(), std::max(first.end(), second.begin()));
  if (between != "\n" && between != "\r\n" && between != "\r") {
    return;
  }
  const std::string joined = std::string(trim(first)).append(" ").append(trim(second));
  if (target.pattern->matches(joined) && !target.pattern->matches(first) &&
      !target.pattern->matches(second)) {
    record(target, first, joined);
  }
}

void Scanner::record(const Target& target, std::string_view start, std::string_view line) {
  if (target.cause != nullptr &&
      (any_matches(target.cause->unless, line) || any_matches(rules().source_lines, line))) {
    return;
  }
  RuleMatch& rule_match = *target.rule_match;
  const size_t begin = start.data() - m_text.data();
  const bool stronger = !rule_match || target.strength > rule_match.strength;
  if (stronger) {
    const size_t match = target.pattern->find(line).value_or(line).data() - line.data();
    rule_match.evidence = {excerpt(line, match), m_file, line_number(begin),
                           rule_match.evidence.count};
    rule_match.strength = target.strength;
    rule_match.position = m_dropped + begin;
  }
  const uint64_t line_id = m_dropped + begin + 1;
  if (rule_match.last_line != line_id) {
    rule_match.last_line = line_id;
    ++rule_match.evidence.count;
  }
  if (target.cause == nullptr ||
      (!stronger && rule_match.evidence.count > k_lines_read_for_clues)) {
    return;
  }
  // A message's figures are often on the lines after it.
  const std::string passage =
      as_one_line(std::string_view(m_text).substr(begin, line.size() + k_reach / 2));
  for (const Pattern& detail : target.cause->details) {
    detail.capture(passage, rule_match.clues);
  }
  for (const Pattern& clue : rules().clues) {
    if (stronger && line.find(clue.literal()) != std::string_view::npos) {
      clue.capture(line, rule_match.clues);
    }
  }
}

uint64_t Scanner::line_number(size_t position) {
  const std::string_view text = m_text;
  if (position >= m_counted) {
    m_line += count_lines(text.substr(m_counted, position - m_counted));
  } else {
    m_line -= count_lines(text.substr(position, m_counted - position));
  }
  m_counted = position;
  return m_line;
}

}  // namespace gpuseat::diagnose
