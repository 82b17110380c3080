#pragma once

#include "diagnose/advice.hpp"
#include "diagnose/log/decoding.hpp"
#include "diagnose/log/scanner.hpp"

namespace gpuseat::diagnose {

// Reads any number of logs as the record of one job, and names the root cause of its failure.
class Explainer {
public:
  // Each throws an Error that names the log if it cannot be read. The path "-" is standard input.
  void read_path(const std::string& path);
  void read_text(const std::string& name, std::string_view text);
  void read(const std::string& name, const Source& source);

  bool saw_text() const { return m_saw_text; }

  // `known` are clues that the caller is sure of, and so beat the logs'.
  Report report(const Clues& known = {}, const LocalClues& local = {}) const;

private:
  Scanner m_scanner;
  std::vector<Note> m_damaged;
  bool m_saw_text = false;
};

}  // namespace gpuseat::diagnose
