#pragma once

#include <functional>

#include "diagnose/report.hpp"
#include "diagnose/rules.hpp"

namespace gpuseat::diagnose {

// Gives the clues "cc_list", "driver" and "python" of the machine at hand. It is called only when a
// fix depends on one that is missing.
using LocalClues = std::function<Clues()>;

// A finding whose fixes are filled in from the clues and the tables. `fixes` are the cause's own
// unless others are given.
Finding advise(const Cause& cause, Evidence evidence, Clues clues, const LocalClues& local = {},
               const std::vector<FixWordings>& fixes = {});

}  // namespace gpuseat::diagnose
