#pragma once

#include "diagnose/advice.hpp"
#include "diagnose/version.hpp"
#include "util/units.hpp"

namespace gpuseat::diagnose {

// The report that doctor's checks add to, and what they have learned for the later ones.
struct Examination {
  Duration time_limit;  // for each child process
  Report report;
  Clues known;
  std::vector<Version> cards;  // the compute capabilities of the visible ones
  Version driver_cuda;

  // If `fixes` are given, they replace the cause's own.
  Finding& add_finding(std::string_view cause, std::string evidence, Clues clues = {},
                       const std::vector<FixWordings>& fixes = {}) {
    clues.add(known);
    return report.findings.emplace_back(
        advise(rules().cause(cause), {std::move(evidence)}, std::move(clues), {}, fixes));
  }

  void add_note(std::string id, std::string evidence, std::string text) {
    report.notes.push_back({std::move(id), std::move(text), {std::move(evidence)}});
  }
};

}  // namespace gpuseat::diagnose
