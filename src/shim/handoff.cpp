#include "shim/handoff.hpp"

#include <gnu/libc-version.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#include "abi/watched_programs.hpp"
#include "shim/container.hpp"
#include "shim/loaded_objects.hpp"
#include "shim/seat_locks.hpp"

#pragma weak gnu_get_libc_version

namespace gpuseat::shim {
namespace {

// Unlike the shim, the checker needs the C library that it was built for.
bool checker_can_start() {
  return !is_in_container() && gnu_get_libc_version != nullptr &&
         std::strtol(gnu_get_libc_version() + std::strlen("2."), nullptr, 10) >= __GLIBC_MINOR__;
}

// Writes the path, and says whether a program is there.
bool has_program(const char* directory, size_t length, const char* name, char* path) {
  if (length + 1 + std::strlen(name) >= PATH_MAX) {
    return false;
  }
  std::memcpy(path, directory, length);
  stpcpy(stpcpy(path + length, length > 0 ? "/" : ""), name);
  struct stat status {};
  return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool search_path(const char* name, char* path) {
  const char* places = std::getenv("PATH");
  for (const char* place = places != nullptr ? places : "/bin:/usr/bin";; ++place) {
    const size_t length = std::strcspn(place, ":");
    if (has_program(place, length, name, path)) {
      return true;
    }
    place += length;
    if (*place == '\0') {
      return false;
    }
  }
}

bool locate_program(const char* name, bool searches, char* path) {
  if (searches && std::strchr(name, '/') == nullptr) {
    return search_path(name, path);
  }
  return has_program("", 0, name, path);
}

}  // namespace

Handoff::Handoff(Call wanted, bool searches) : m_wanted(wanted), m_searches(searches) {
  if (wanted.path == nullptr || wanted.arguments == nullptr || joined_seats().empty() ||
      !handoff::is_watched(wanted.path) || !checker_can_start()) {
    return;
  }
  while (wanted.arguments[m_count] != nullptr) {
    ++m_count;
  }
  m_space = (m_count + 3) * sizeof(char*) + size_t{2} * PATH_MAX;
}

Handoff::Call Handoff::build(void* space) const {
  if (m_space == 0 || m_count == 0) {
    return m_wanted;
  }
  auto** const arguments = static_cast<char**>(space);
  char* const checker = reinterpret_cast<char*>(arguments + m_count + 3);
  char* const program = checker + PATH_MAX;
  const char* shim = shim_path();
  const char* slash = std::strrchr(shim, '/');
  if (!locate_program(m_wanted.path, m_searches, program) || slash == nullptr ||
      !has_program(shim, slash - shim, handoff::k_checker, checker)) {
    return m_wanted;
  }
  arguments[0] = checker;
  arguments[1] = program;
  std::memcpy(arguments + 2, m_wanted.arguments, (m_count + 1) * sizeof(char*));
  return {checker, arguments};
}

}  // namespace gpuseat::shim
