#pragma once

#include <map>

#include "prepare/environment.hpp"

namespace gpuseat {

// Sets variables in the places that the user has left free. A value that an earlier gpuseat set,
// around this job or through eval, is not the user's: a record of those is handed down.
class Defaults {
public:
  explicit Defaults(Environment& environment);

  std::string_view inherited(const char* name) const {
    return m_environment.inherited().text(name);
  }

  // False if the user has another value, which stays.
  bool offer(const char* name, const std::string& value);

  // Adds "--name=value" to a list of flags. False if the user's list has another value for it, or
  // is the name of a file.
  bool offer_flag(const char* name, std::string_view flag);

  // Removes the variable if an earlier gpuseat set it.
  void withdraw(const char* name);

  // Treats the inherited value as gpuseat's own.
  void adopt(const char* name) { m_own[name] = inherited(name); }

  // Sets the record, once all offers are made.
  void hand_down();

private:
  bool is_own(const char* name) const;

  Environment& m_environment;
  std::map<std::string, std::string> m_own;
};

}  // namespace gpuseat
