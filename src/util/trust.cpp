#include "util/trust.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "util/system.hpp"

namespace gpuseat {
namespace {

// "/a/b" gives "/", "/a" and "/a/b".
std::vector<std::string> parts_of(const std::string& path) {
  std::vector<std::string> parts{"/"};
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    parts.push_back(path.substr(0, end));
  }
  return parts;
}

// In a sticky directory such as /tmp, each entry is its owner's alone.
bool is_sticky(const struct stat& status) {
  return S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX) != 0;
}

bool is_open(const struct stat& status) {
  return (status.st_mode & S_IWOTH) != 0;
}

}  // namespace

Trust::Trust() : m_owners{0, geteuid()} {
  // In a user namespace, root's files have another number.
  if (struct stat root{}; stat("/", &root) == 0) {
    m_owners.push_back(root.st_uid);
  }
}

Trust::Trust(const std::string& program) : Trust() {
  m_program = program;
  const std::vector<std::string> parts = parts_of(program);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (struct stat status{}; stat(parts[i].c_str(), &status) == 0) {
      m_owners.push_back(status.st_uid);
      m_is_for_everybody |= i + 2 >= parts.size() && is_open(status) && !is_sticky(status);
    }
  }
}

std::optional<std::string> Trust::foreign_part(const std::string& path,
                                               std::string_view checked) const {
  if (m_is_for_everybody) {
    return std::nullopt;
  }
  const bool has_program = !m_program.empty();
  bool anybody_may_add = false;
  for (const std::string& part : parts_of(path)) {
    if (part.size() <= checked.size()) {
      continue;
    }
    struct stat status {};
    if (lstat(part.c_str(), &status) != 0) {
      return std::nullopt;
    }
    // In an installation that several people keep, any of them may have made a directory.
    if ((anybody_may_add || !has_program) && std::ranges::count(m_owners, status.st_uid) == 0) {
      return part;
    }
    if (S_ISLNK(status.st_mode) && stat(part.c_str(), &status) != 0) {
      return std::nullopt;
    }
    const bool is_passed_safely = is_sticky(status) || m_program.starts_with(part + "/");
    if (is_open(status) && (!is_passed_safely || part == path)) {
      return part;
    }
    anybody_may_add = is_sticky(status) || is_open(status);
  }
  return std::nullopt;
}

std::optional<std::string> private_cache(const std::string& name) {
  const auto cache = xdg_directory("XDG_CACHE_HOME", ".cache");
  if (!cache) {
    return std::nullopt;
  }
  const Trust trust;
  const std::string path = *cache + "/gpuseat/" + name;
  if (trust.foreign_part(path)) {
    return std::nullopt;
  }
  make_directories(path, 0700);
  // Again, now that no part is missing, and also where its links lead.
  std::error_code error;
  const std::string real = std::filesystem::canonical(path, error);
  if (trust.foreign_part(path) || error || trust.foreign_part(real)) {
    return std::nullopt;
  }
  return path;
}

}  // namespace gpuseat
