#pragma once

#include "diagnose/log/literal_set.hpp"
#include "diagnose/report.hpp"
#include "diagnose/rules.hpp"

namespace gpuseat::diagnose {

// How surely a line shows its cause, from least to most.
enum class Strength { symptom, warning, error };

// The lines that matched one rule.
struct RuleMatch {
  Evidence evidence{.count = 0};
  Strength strength = Strength::symptom;  // of the evidence: the first of the strongest lines
  uint64_t position = 0;                  // of the evidence, across all logs
  uint64_t last_line = 0;  // identifies the line counted last, so that none counts twice
  Clues clues;             // from in and just after those lines

  explicit operator bool() const { return evidence.count > 0; }
};

// All that the rules matched in the logs.
struct LogMatches {
  std::vector<RuleMatch> causes, harmless;  // in the order of the rules
  Clues clues;                              // from anywhere
};

// Matches the rules against clean text. Its memory depends on neither the text's nor a line's size.
class Scanner {
public:
  Scanner();

  void begin_file(std::string name);
  void feed(std::string_view text);
  void end_file();

  const LogMatches& matches() const { return m_matches; }

private:
  // A pattern to search for, and where its matches are recorded.
  struct Target {
    const Pattern* pattern;
    RuleMatch* rule_match;  // null for a clue
    const Cause* cause;
    Strength strength;
    bool may_be_wrapped;
    uint64_t searched_to = 0;
    unsigned captures = 0;
  };

  void add(const Patterns& patterns, RuleMatch* rule_match, const Cause* cause, Strength strength);
  void scan(size_t end);
  void examine(size_t id, size_t position);
  void examine_wrapped(const Target& target, std::string_view first, std::string_view second);
  // `start` is where in m_text the line begins, which may have been joined from two.
  void record(const Target& target, std::string_view start, std::string_view line);
  uint64_t line_number(size_t position);

  LogMatches m_matches;
  std::vector<Target> m_targets;
  LiteralSet m_literals;
  std::vector<size_t> m_target_of;  // by the ids of m_literals

  std::string m_file;
  std::string m_text;
  uint64_t m_dropped = 0;  // bytes before m_text, in all logs
  size_t m_scanned = 0;
  size_t m_counted = 0;  // m_line is the line of this position
  uint64_t m_line = 1;
};

}  // namespace gpuseat::diagnose
