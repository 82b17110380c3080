#include "prepare/reach.hpp"

#include <fmt/core.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/system.hpp"
#include "core/text.hpp"
#include "handoff/escape.hpp"
#include "handoff/wrappers.hpp"

namespace gpuseat {
namespace {

constexpr size_t k_head_size = 4096;

bool is_32_bit(std::string_view head) {
  return head.starts_with(ELFMAG) && head.size() > EI_CLASS && head[EI_CLASS] == ELFCLASS32;
}

bool is_statically_linked(std::string_view head) {
  ElfW(Ehdr) file{};
  if (!head.starts_with(ELFMAG) || head.size() < sizeof file) {
    return false;
  }
  std::memcpy(&file, head.data(), sizeof file);
  for (size_t i = 0; i < file.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    const size_t offset = file.e_phoff + i * file.e_phentsize;
    if (offset > head.size() - sizeof segment) {
      return false;
    }
    std::memcpy(&segment, head.data() + offset, sizeof segment);
    if (segment.p_type == PT_INTERP) {
      return false;
    }
  }
  return true;
}

bool is_program(const std::string& path) {
  struct stat status {};
  return access(path.c_str(), X_OK) == 0 && stat(path.c_str(), &status) == 0 &&
         !S_ISDIR(status.st_mode);
}

}  // namespace

std::string CannotExecute::message(const std::string& program) const {
  return fmt::format("cannot run {}: {}", shell_quote(program),
                     error == ENOENT ? "command not found" : std::strerror(error));
}

int CannotExecute::exit_status() const {
  return error == ENOENT ? 127 : 126;
}

std::optional<std::string> find_program(const std::string& program) {
  if (program.find('/') != std::string::npos) {
    return file_exists(program) ? std::optional(program) : std::nullopt;
  }
  for (const std::string_view place :
       split(environment_value("PATH").value_or("/bin:/usr/bin"), ':')) {
    if (std::string path = fmt::format("{}/{}", place.empty() ? "." : place, program);
        is_program(path)) {
      return path;
    }
  }
  return std::nullopt;
}

bool gains_privileges(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 &&
         (((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
          ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
          (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0));
}

std::string why_preload_misses(char* const* command) {
  if (const auto escape = handoff::find_escape(command); escape && !escape->cause.empty()) {
    return escape->cause;
  }
  std::string path = find_program(*handoff::unwrap(command).program).value_or("");
  std::string head = read_file(path, k_head_size).value_or("");
  if (head.starts_with("#!")) {
    path = split(trim(split(std::string_view(head).substr(2), '\n')[0]), ' ')[0];
    head = read_file(path, k_head_size).value_or("");
  }
  if (is_32_bit(head)) {
    return fmt::format("{} is a 32-bit program", path);
  }
  if (is_statically_linked(head)) {
    return fmt::format("{} is statically linked", path);
  }
  return gains_privileges(path) ? fmt::format("{} runs with other privileges", path) : "";
}

}  // namespace gpuseat
