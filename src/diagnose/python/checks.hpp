#pragma once

#include "diagnose/examination.hpp"
#include "diagnose/python/framework.hpp"

namespace gpuseat::diagnose {

// What the checks of one framework read, and where they report.
struct FrameworkCheck {
  const PythonEnvironment& environment;
  const Framework& framework;
  Examination& examination;

  std::string name() const;  // "PyTorch 2.10.0+cu128"
  Clues clues() const;
  void add_finding(std::string_view cause, std::string evidence, Clues more = {},
                   const std::vector<FixWordings>& fixes = {}) const;
};

// Checks the build against the driver and the cards, and the ptxas that it would use.
void check_build(const FrameworkCheck& check);

// Checks the libraries that the loader would pick for the framework. Returns cuDNN's version.
Version check_libraries(const FrameworkCheck& check);

// Runs the framework's test code on the GPU. True if that worked.
bool check_by_running(const FrameworkCheck& check, Duration limit);

}  // namespace gpuseat::diagnose
