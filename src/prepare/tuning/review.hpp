#pragma once

#include "prepare/environment.hpp"

namespace gpuseat {

// Something to know about a variable of the user's own.
struct Remark {
  std::string name;
  std::string value;
  std::string_view kind;  // obsolete, redundant, risky or conflict
  std::string message;
};

// Judges the inherited environment, as the job would have it with `environment` on top.
std::vector<Remark> review_environment(const Request& request, const Environment& environment);

// Why the job does not get what an option asks for: the user's variable wins.
std::string describe_overruled(const Environment::Overruled& overruled);

}  // namespace gpuseat
