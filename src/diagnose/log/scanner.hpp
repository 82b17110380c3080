#pragma once

#include "diagnose/log/literal_index.hpp"
#include "diagnose/report.hpp"
#include "diagnose/rules.hpp"

namespace gpuseat::diagnose {

enum class Strength { symptom, warning, error };

// The lines that matched one rule.
struct Sighting {
  Evidence evidence{.count = 0};
  Strength strength = Strength::symptom;  // of the evidence: the first of the strongest lines
  uint64_t position = 0;                  // of the evidence, across all logs
  uint64_t last_line = 0;
  Clues clues;  // from in and just after those lines

  explicit operator bool() const { return evidence.count > 0; }
};

struct Sightings {
  std::vector<Sighting> causes, harmless;  // in the order of the rules
  Clues clues;                             // from anywhere
};

// Matches the rules against clean text. Its memory depends on neither the text's nor a line's size.
class Scanner {
public:
  Scanner();

  void begin_file(std::string name);
  void feed(std::string_view text);
  void end_file();

  const Sightings& sightings() const { return m_sightings; }

private:
  struct Target {
    const Pattern* pattern;
    Sighting* sighting;  // null for a clue
    const Cause* cause;
    Strength strength;
    bool may_be_wrapped;
    uint64_t searched_to = 0;
    unsigned matches = 0;
  };

  void add(const Patterns& patterns, Sighting* sighting, const Cause* cause, Strength strength);
  void scan(size_t end);
  void examine(size_t id, size_t position);
  void examine_wrapped(const Target& target, std::string_view first, std::string_view second);
  // `start` is where in m_text the line begins, which may have been joined from two.
  void record(const Target& target, std::string_view start, std::string_view line);
  uint64_t line_number(size_t position);

  Sightings m_sightings;
  std::vector<Target> m_targets;
  LiteralIndex m_index;
  std::vector<size_t> m_target_of;  // by the index's ids
  std::vector<size_t> m_exhausted;  // clues that need no more looking for

  std::string m_file;
  std::string m_text;
  uint64_t m_dropped = 0;  // bytes before m_text, in all logs
  size_t m_scanned = 0;
  size_t m_counted = 0;  // m_line is the line of this position
  uint64_t m_line = 1;
};

}  // namespace gpuseat::diagnose
