#pragma once

#include "diagnose/examination.hpp"
#include "diagnose/python/framework.hpp"

namespace gpuseat::diagnose {

// One framework under examination.
struct Subject {
  const PythonEnvironment& environment;
  const Framework& framework;
  Examination& examination;

  std::string name() const;  // "PyTorch 2.10.0+cu128"
  Clues clues() const;
  void find(std::string_view cause, std::string evidence, Clues more = {},
            const std::vector<FixWordings>& fixes = {}) const;
};

// The build against the driver and the cards, and the ptxas that it would use.
void check_build(const Subject& subject);

// Its needs against the libraries that the loader would pick. Returns the cuDNN's version.
Version check_libraries(const Subject& subject);

// Runs its small operation. True if that worked.
bool check_by_running(const Subject& subject, Duration limit);

}  // namespace gpuseat::diagnose
