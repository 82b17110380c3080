#include "prepare/reach.hpp"

#include <fmt/core.h>
#include <link.h>

#include <cstring>

#include "handoff/escape.hpp"
#include "handoff/wrappers.hpp"
#include "util/programs.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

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

}  // namespace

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
