#pragma once

// Variables that both the program and the shim read, besides those of a seat.

#include <cstdlib>
#include <cstring>

namespace gpuseat {

constexpr char k_log_variable[] = "GPUSEAT_LOG";

inline bool wants_debug_log() {
  const char* level = std::getenv(k_log_variable);
  return level != nullptr && std::strcmp(level, "debug") == 0;
}

}  // namespace gpuseat
