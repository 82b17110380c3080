#pragma once

#include <string_view>

namespace gpuseat {

// A variable that gpuseat sets.
struct Variable {
  std::string_view name;
  std::string_view option;  // the one that asks for it; empty if every job gets it
  std::string_view reader;
  std::string_view reason;
};

const Variable* find_variable(std::string_view name);

}  // namespace gpuseat
