#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace gpuseat {

// A failure that the user can act on. The message is one line: the cause, then the remedy.
class Error : public std::runtime_error {
public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A setting is wrong, or asks for what this machine can never give.
class RequestError : public Error {
public:
  using Error::Error;
};

// The machine offers this process no usable GPU at all: the one case that --or-cpu covers.
class NoGpuError : public Error {
public:
  using Error::Error;
};

// The request could fit, but not within the time allowed.
class TimeoutError : public Error {
public:
  using Error::Error;
};

// As JSON names it.
inline const char* kind_of(const std::exception& error) {
  return dynamic_cast<const RequestError*>(&error) != nullptr   ? "request"
         : dynamic_cast<const NoGpuError*>(&error) != nullptr   ? "no_gpu"
         : dynamic_cast<const TimeoutError*>(&error) != nullptr ? "timeout"
                                                                : "other";
}

}  // namespace gpuseat
