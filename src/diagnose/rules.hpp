#pragma once

#include "diagnose/pattern.hpp"

// data/causes.toml and data/context.toml, parsed. docs/diagnosis.md describes the fields.
namespace gpuseat::diagnose {

using Patterns = std::vector<Pattern>;

// Of several ways to word a fix, the first whose clues are all known is used.
using FixWordings = std::vector<std::string>;

// A reason for a job to fail: how a log shows it, and how to fix it.
struct Cause {
  std::string id, title, reason;
  Patterns errors, warnings, symptoms, unless, details;
  std::string context;
  std::vector<std::string> takes_over, explains;
  std::vector<FixWordings> fixes;
};

// A message that looks alarming and can be ignored.
struct Harmless {
  std::string id, text;
  Patterns patterns;
};

// Everything that explain searches a log for.
struct Rules {
  std::vector<Cause> causes;
  std::vector<Harmless> harmless;
  Patterns clues, source_lines;

  const Cause& cause(std::string_view id) const;
};

const Rules& rules();

}  // namespace gpuseat::diagnose
