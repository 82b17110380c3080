#include "util/error.hpp"

#include <cerrno>
#include <cstring>

#include "util/text.hpp"

namespace gpuseat {

Error::Error(Fields fields) : m_fields(std::move(fields)), m_message(m_fields.problem.text()) {
  if (!m_fields.diagnosis.empty()) {
    m_message = m_fields.problem.cause + " " + m_fields.diagnosis;
  }
  if (!m_fields.alternative.empty()) {
    m_message += fmt::format(" (or {})", m_fields.alternative);
  }
}

bool Error::is_about_program() const {
  return kind() == Kind::not_found || kind() == Kind::not_executable;
}

int Error::exit_status() const {
  switch (kind()) {
    case Kind::timeout:
      return k_exit_timeout;
    case Kind::not_found:
      return k_exit_not_found;
    case Kind::not_executable:
      return k_exit_not_executable;
    default:
      return k_exit_error;
  }
}

Error option_error(const std::string& origin, const Error& parsing) {
  return {Error::Kind::request, parsing.problem().after(origin + ": ")};
}

Error exec_error(std::string_view program, int error) {
  const std::string failure = fmt::format("cannot run {}: ", shell_quote(program));
  if (error == ENOENT) {
    return {Error::Kind::not_found, Problem{failure + "command not found"}};
  }
  return {Error::Kind::not_executable, Problem{failure + std::strerror(error)}};
}

}  // namespace gpuseat
