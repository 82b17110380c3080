#pragma once

#include <string>
#include <vector>

#include "claim/claim.hpp"

namespace gpuseat {

// The variables that a job gets on top of those it inherits, in the order they were set.
class Environment {
public:
  void set(std::string name, std::string value) {
    m_variables.emplace_back(std::move(name), std::move(value));
  }

  // Leaves a value that the user has set alone.
  void set_default(const char* name, std::string value);

  // For a search path: `place`, then what is inherited.
  void put_first(const char* name, const std::string& place);

  // Makes it this process's own, just before exec.
  void apply() const;

  const std::vector<std::pair<std::string, std::string>>& variables() const { return m_variables; }

private:
  std::vector<std::pair<std::string, std::string>> m_variables;
};

// Shows the job its devices and sets up the frameworks.
Environment gpu_environment(const Request& request, const Machine& machine, const Claim& claim);

// Hides every GPU.
Environment cpu_environment();

// Lets the job's processes find their seat and keep it alive.
void add_seat(Environment& environment, const Request& request, const Claim& claim);

}  // namespace gpuseat
