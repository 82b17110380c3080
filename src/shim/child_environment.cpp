#include "shim/child_environment.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "ledger/layout.hpp"
#include "ledger/seat_mask.hpp"
#include "shim/loaded_objects.hpp"
#include "shim/rank_mask.hpp"
#include "shim/seat_hold.hpp"

namespace gpuseat::shim {
namespace {

constexpr char k_preload_variable[] = "LD_PRELOAD";
constexpr char k_order_variable[] = "CUDA_DEVICE_ORDER";
constexpr size_t k_most_added = 6;

// Null unless `assignment` sets `name`.
const char* value_in(const char* assignment, const char* name) {
  const size_t length = std::strlen(name);
  return std::strncmp(assignment, name, length) == 0 && assignment[length] == '='
             ? assignment + length + 1
             : nullptr;
}

// Null where the child could not load it either, as after chroot.
const char* own_path() {
  const char* path = shim_path();
  return std::strpbrk(path, " :$") == nullptr && access(path, R_OK) == 0 ? path : nullptr;
}

}  // namespace

ChildEnvironment::ChildEnvironment(char* const* given) : m_given(given) {
  if (held_seats().count == 0) {
    return;
  }
  bool names_own_seat = true;
  m_missing_cards = std::getenv(layout::k_container_cards_variable);
  for (; given != nullptr && given[m_count] != nullptr; ++m_count) {
    const char* assignment = given[m_count];
    if (const char* seat = value_in(assignment, layout::k_seat_variable)) {
      if (*seat == '\0') {
        m_leaves_seat = true;
        return;
      }
      m_lacks_seat = false;
      names_own_seat = std::strtoull(seat, nullptr, 16) == held_seats().headers[0]->id;
    }
    m_lacks_directory &= value_in(assignment, layout::k_directory_variable) == nullptr;
    m_lacks_mask &= value_in(assignment, layout::k_mask_variable) == nullptr;
    m_lacks_order &= value_in(assignment, k_order_variable) == nullptr;
    if (value_in(assignment, layout::k_container_cards_variable) != nullptr) {
      m_missing_cards = nullptr;
    }
    m_preload = value_in(assignment, k_preload_variable) != nullptr ? assignment : m_preload;
  }
  if (m_preload == nullptr || std::strstr(m_preload, GPUSEAT_SHIM_NAME) == nullptr) {
    m_missing_shim = own_path();
    if (m_missing_shim == nullptr) {
      return;
    }
  }
  // A child that is given another seat knows its cards better than we do.
  m_lacks_mask &= names_own_seat;
  if (m_missing_shim != nullptr || m_lacks_seat || m_lacks_directory || m_lacks_mask ||
      m_missing_cards != nullptr) {
    constexpr size_t k_names_and_id = 256;
    m_space = (m_count + k_most_added + 1) * sizeof(char*) + k_names_and_id +
              held_seats().headers[0]->entry_count * sizeof(layout::Entry::uuid) +
              std::strlen(seat_directory()) +
              (m_missing_shim != nullptr ? std::strlen(m_missing_shim) : 0) +
              (m_missing_cards != nullptr ? std::strlen(m_missing_cards) : 0) +
              (m_preload != nullptr ? std::strlen(m_preload) : 0);
  }
}

char* const* ChildEnvironment::build(void* space) const {
  if (m_space == 0) {
    return m_given;
  }
  auto** const variables = static_cast<char**>(space);
  char** next = variables;
  char* text = reinterpret_cast<char*>(variables + m_count + k_most_added + 1);
  const auto start_variable = [&](const char* name) {
    *next++ = text;
    return stpcpy(stpcpy(text, name), "=");
  };
  for (size_t i = 0; i < m_count; ++i) {
    if (m_missing_shim == nullptr || value_in(m_given[i], k_preload_variable) == nullptr) {
      *next++ = m_given[i];
    }
  }
  if (m_missing_shim != nullptr) {
    const char* others = m_preload != nullptr ? value_in(m_preload, k_preload_variable) : "";
    text = stpcpy(start_variable(k_preload_variable), m_missing_shim);
    text = stpcpy(stpcpy(text, *others != '\0' ? ":" : ""), others) + 1;
  }
  if (m_lacks_seat) {
    text = write_id(start_variable(layout::k_seat_variable), held_seats().headers[0]->id) + 1;
  }
  if (m_lacks_directory) {
    text = stpcpy(start_variable(layout::k_directory_variable), seat_directory()) + 1;
  }
  if (m_missing_cards != nullptr) {
    text = stpcpy(start_variable(layout::k_container_cards_variable), m_missing_cards) + 1;
  }
  if (m_lacks_mask) {
    // PyTorch counts devices by the mask before CUDA starts.
    if (m_lacks_order) {
      text = stpcpy(start_variable(k_order_variable), "PCI_BUS_ID") + 1;
    }
    format_whole_seat(*held_seats().headers[0], start_variable(layout::k_mask_variable));
  }
  *next = nullptr;
  return variables;
}

}  // namespace gpuseat::shim
