#include "diagnose/explain.hpp"

#include "diagnose/log/cleaner.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

// A cause that the logs show, which may yet turn out to follow from another.
struct Candidate {
  const Cause* cause;
  const RuleMatch* rule_match;
};

bool lists(const std::vector<std::string>& ids, const Cause& cause) {
  return std::ranges::find(ids, cause.id) != ids.end();
}

// A missing driver means something else in WSL or a container, and has other fixes there.
const Cause& in_context(const Cause& cause, const Clues& clues) {
  for (const Cause& other : rules().causes) {
    if (lists(other.takes_over, cause) && clues.has(other.context)) {
      return other;
    }
  }
  return cause;
}

// The strongest evidence first, and of equals the earliest.
std::vector<Candidate> candidates_in(const LogMatches& matches) {
  std::vector<Candidate> candidates;
  for (size_t index = 0; index < rules().causes.size(); ++index) {
    const RuleMatch& rule_match = matches.causes[index];
    const bool refuted =
        (rule_match.strength == Strength::warning && matches.clues.has("gpu_works")) ||
        (rule_match.strength == Strength::symptom && matches.clues.has("cancelled"));
    if (rule_match && !refuted) {
      candidates.push_back({&in_context(rules().causes[index], matches.clues), &rule_match});
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& candidate) {
    return std::pair(-static_cast<int>(candidate.rule_match->strength),
                     candidate.rule_match->position);
  });
  if (!candidates.empty() && candidates[0].rule_match->strength != Strength::symptom) {
    std::erase_if(candidates,
                  [](const auto& s) { return s.rule_match->strength == Strength::symptom; });
  }
  return candidates;
}

// Prefers a framework that the failure's own line names. TensorFlow comes last, because tools
// such as TensorBoard import it into the jobs of the other frameworks.
std::string_view framework_in(const Clues& near, const Clues& anywhere) {
  for (const Clues* clues : {&near, &anywhere}) {
    for (const std::string_view framework : {"jax", "cupy", "torch", "tensorflow"}) {
      if (clues->has(framework)) {
        return framework;
      }
    }
  }
  return "";
}

}  // namespace

void Explainer::read_path(const std::string& path) {
  m_scanner.begin_file(path);
  Cleaner cleaner([this](std::string_view text) { scan(text); });
  LogFaults faults;
  try {
    faults = read_log_file(path, [&](std::string_view text) { cleaner.feed(text); });
  } catch (const Error& error) {
    throw option_error("cannot read " + shell_quote(path), error);
  }
  cleaner.finish();
  m_scanner.end_file();
  if (faults.damaged_gzip) {
    m_damaged.push_back({"damaged-log",
                         "Only the part before that was read.",
                         {fmt::format("The gzip data of {} is cut short or damaged.", path)}});
  }
  if (faults.unmarked_utf16) {
    m_unmarked_utf16 = path;
  }
}

void Explainer::read_text(const std::string& name, std::string_view text) {
  m_scanner.begin_file(name);
  Cleaner cleaner([this](std::string_view clean_text) { scan(clean_text); });
  cleaner.feed(text);
  cleaner.finish();
  m_scanner.end_file();
}

void Explainer::scan(std::string_view clean_text) {
  m_saw_text = m_saw_text || !trim(clean_text).empty();
  m_scanner.feed(clean_text);
}

Report Explainer::report(const Clues& known, const LocalClues& local) const {
  const LogMatches& matches = m_scanner.matches();
  const std::vector<Candidate> candidates = candidates_in(matches);
  if (candidates.empty() && !m_unmarked_utf16.empty()) {
    throw request_error("cannot read {}: it seems to be UTF-16 without a byte order mark",
                        shell_quote(m_unmarked_utf16))
        .with_remedy("use 'iconv -f UTF-16LE -t UTF-8 LOG | gpuseat explain', or UTF-16BE");
  }
  const auto root_of = [&](const Candidate& candidate) {
    return std::ranges::find_if(candidates, [&](const Candidate& other) {
      return lists(other.cause->explains, *candidate.cause);
    });
  };

  Report report{.notes = m_damaged};
  for (const Candidate& candidate : candidates) {
    const auto& [cause, rule_match] = candidate;
    if (const auto root = root_of(candidate); root != candidates.end()) {
      report.notes.push_back({"consequence", fmt::format("This follows from {}.", root->cause->id),
                              rule_match->evidence});
    } else if (std::ranges::count(report.findings, cause->id, &Finding::cause) == 0) {
      Clues clues = known;
      clues.add("framework", framework_in(rule_match->clues, matches.clues));
      clues.add(rule_match->clues);
      clues.add(matches.clues);
      report.findings.push_back(advise(*cause, rule_match->evidence, std::move(clues), local));
      if (rule_match->strength == Strength::symptom) {
        report.notes.push_back(
            {"likely",
             fmt::format("The log shows only a symptom, of which {} is the usual cause.",
                         cause->id),
             rule_match->evidence});
      }
    }
  }
  for (size_t index = 0; index < rules().harmless.size(); ++index) {
    const Harmless& harmless = rules().harmless[index];
    if (const RuleMatch& rule_match = matches.harmless[index]) {
      report.notes.push_back({harmless.id, "Harmless. " + harmless.text, rule_match.evidence});
    }
  }
  return report;
}

}  // namespace gpuseat::diagnose
