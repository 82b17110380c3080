// The runtime's way to the driver, which is the real runtime's: dlopen, dlsym for cuGetProcAddress,
// and that for everything else. So a preloaded library sees what it would see on hardware.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/types.hpp"
#include "state/export.hpp"

namespace sim::runtime {

constexpr int k_version = 12090;

// Null if there is no driver, or no such function.
void* find_in_driver(const char* name, int version = 12080, uint64_t flags = 0,
                     int* status = nullptr);

// Keeps a failure for cudaGetLastError.
int note(int error);
int start_driver();
// Makes the chosen device's primary context current, unless the thread has a context.
int enter_context();

template <size_t Size>
struct Name {
  constexpr Name(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }
  char text[Size]{};
};

// The arguments' types must be the driver function's own.
template <Name Function, typename... Arguments>
int invoke(Arguments... arguments) {
  static const auto k_function =
      reinterpret_cast<int (*)(Arguments...)>(find_in_driver(Function.text));
  return k_function == nullptr ? int{cudaErrorInsufficientDriver} : k_function(arguments...);
}

// For calls that create no context.
template <Name Function, typename... Arguments>
int ask(Arguments... arguments) {
  const int error = start_driver();
  return note(error != 0 ? error : invoke<Function>(arguments...));
}

template <Name Function, typename... Arguments>
int forward(Arguments... arguments) {
  const int error = enter_context();
  return note(error != 0 ? error : invoke<Function>(arguments...));
}

}  // namespace sim::runtime
