#pragma once

#include <span>
#include <string_view>

namespace gpuseat {

// A variable that gpuseat may set for a job. Environment::set takes no other.
struct Variable {
  std::string_view name;
  // Whether gpuseat-container copies it. The rest name things of the host, or are worked out anew.
  bool enters_containers;
  std::string_view option;  // the one that asks for it, if any
  std::string_view reader;
  std::string_view reason;
};

std::span<const Variable> variable_table();
const Variable* find_variable(std::string_view name);

}  // namespace gpuseat
