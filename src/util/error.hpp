#pragma once

#include <fmt/core.h>

#include <exception>
#include <utility>

#include "util/notice.hpp"

namespace gpuseat {

constexpr int k_exit_timeout = 124;
constexpr int k_exit_error = 125;
constexpr int k_exit_not_executable = 126;
constexpr int k_exit_not_found = 127;

// A failure that the user can act on. Callers go by its fields; what() is the line for people.
//
//   throw Error("cannot read {}", path).with_remedy("make it readable");
class Error : public std::exception {
public:
  enum class Kind {
    other,
    request,         // a setting is wrong, or asks for what this machine can never give
    no_gpu,          // this process has no usable GPU at all: the one case that --or-cpu covers
    timeout,         // the request could fit, but not within the time allowed
    not_found,       // the job's program
    not_executable,  // likewise
  };

  struct Fields {
    Kind kind = Kind::other;
    Problem problem;
    std::string diagnosis;    // doctor's cause and fix, which are shown in place of the remedy
    std::string alternative;  // a way to go on without mending anything
  };

  explicit Error(Fields fields);
  Error(Kind kind, Problem problem) : Error(Fields{kind, std::move(problem)}) {}

  template <typename... Args>
  explicit Error(fmt::format_string<Args...> cause, Args&&... args)
      : Error(Kind::other, Problem{fmt::format(cause, std::forward<Args>(args)...)}) {}

  template <typename... Args>
  [[nodiscard]] Error with_remedy(fmt::format_string<Args...> remedy, Args&&... args) const {
    return {kind(), Problem{problem().cause, fmt::format(remedy, std::forward<Args>(args)...)}};
  }

  const Fields& fields() const { return m_fields; }
  Kind kind() const { return m_fields.kind; }
  const Problem& problem() const { return m_fields.problem; }
  bool is_about_program() const;
  int exit_status() const;
  const char* what() const noexcept override { return m_message.c_str(); }

private:
  Fields m_fields;
  std::string m_message;
};

template <typename... Args>
Error request_error(fmt::format_string<Args...> cause, Args&&... args) {
  return {Error::Kind::request, Problem{fmt::format(cause, std::forward<Args>(args)...)}};
}

template <typename... Args>
Error no_gpu_error(fmt::format_string<Args...> cause, Args&&... args) {
  return {Error::Kind::no_gpu, Problem{fmt::format(cause, std::forward<Args>(args)...)}};
}

template <typename... Args>
Error timeout_error(fmt::format_string<Args...> cause, Args&&... args) {
  return {Error::Kind::timeout, Problem{fmt::format(cause, std::forward<Args>(args)...)}};
}

// For a value that did not parse. `origin` is the flag or the place that gave it.
Error option_error(const std::string& origin, const Error& parsing);

// For the errno value that exec gave.
Error exec_error(std::string_view program, int error);

}  // namespace gpuseat
