#pragma once

#include <string>
#include <vector>

#include "claim/claim.hpp"
#include "util/environment_block.hpp"

namespace gpuseat {

// The variables that a job gets on top of those it inherits, in the order they were set.
class Environment {
public:
  // A variable that was left with the user's value, and what gpuseat would have given it.
  struct Overruled {
    std::string name;
    std::string wanted;
  };

  explicit Environment(EnvironmentBlock inherited) : m_inherited(std::move(inherited)) {}

  // `name` must be in the table of variables.
  void set(std::string name, std::string value);

  // Keeps an inherited variable from the job.
  void unset(const char* name);

  // Leaves a value that the user has set alone.
  void set_default(const char* name, std::string value);

  // For a search path: `place`, then what is inherited.
  void put_first(const char* name, const std::string& place);

  void bind(std::vector<unsigned> cpus) { m_cpus = std::move(cpus); }
  void note_overruled(std::string name, std::string wanted) {
    m_overruled.push_back({std::move(name), std::move(wanted)});
  }

  // Makes it this process's own, just before exec.
  void apply() const;

  const EnvironmentBlock& inherited() const { return m_inherited; }
  const std::vector<std::pair<std::string, std::string>>& variables() const { return m_variables; }
  const std::vector<std::string>& removals() const { return m_removals; }
  const std::vector<Overruled>& overruled() const { return m_overruled; }

  // The job's affinity; empty if it keeps the inherited one.
  const std::vector<unsigned>& cpus() const { return m_cpus; }

  // What the job will find, set here or inherited; empty if nothing.
  std::string_view value_of(const char* name) const;

private:
  EnvironmentBlock m_inherited;
  std::vector<std::pair<std::string, std::string>> m_variables;
  std::vector<std::string> m_removals;
  std::vector<Overruled> m_overruled;
  std::vector<unsigned> m_cpus;
};

// Shows the job its devices and sets up the frameworks.
void show_gpus(Environment& environment, const Request& request, const Machine& machine,
               const Claim& claim);

void hide_gpus(Environment& environment);

// Lets the job's processes find their seat and keep it alive.
void add_seat(Environment& environment, const Request& request, const Claim& claim);

}  // namespace gpuseat
