#include "shim/container.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "abi/inside_container.hpp"
#include "abi/seat_mask.hpp"
#include "shim/seat_locks.hpp"

namespace gpuseat::shim {
namespace {

constexpr char k_search_path[] = "PYTHONPATH=";

char** find_assignment(const char* start) {
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::strncmp(*variable, start, std::strlen(start)) == 0) {
      return variable;
    }
  }
  return nullptr;
}

}  // namespace

bool is_in_container() {
  return std::strcmp(seat_directory(), container::k_ledger) == 0;
}

const char* container_cards() {
  static const char* s_cards;
  if (s_cards == nullptr && is_in_container()) {
    s_cards = std::getenv(layout::k_container_cards_variable);
  }
  return s_cards;
}

// It edits environ itself, because bash replaces setenv with its own.
void add_python_hook() {
  char** const hook = is_in_container() ? find_assignment(container::k_hook_variable) : nullptr;
  if (hook == nullptr) {
    return;
  }
  char* const wanted = std::strstr(*hook, k_search_path);
  char** const path = find_assignment(k_search_path);
  if (wanted == nullptr || (path != nullptr && std::strstr(*path, wanted) != nullptr)) {
    return;
  }
  const char* image_path = path != nullptr ? *path + std::strlen(k_search_path) : "";
  char* both = nullptr;
  if (asprintf(&both, "%s%s%s", wanted, *image_path != '\0' ? ":" : "", image_path) < 0) {
    return;
  }
  if (path != nullptr) {
    *path = both;
  } else {
    *hook = both;
  }
}

}  // namespace gpuseat::shim
