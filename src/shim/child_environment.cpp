#include "shim/child_environment.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "abi/layout.hpp"
#include "abi/seat_mask.hpp"
#include "shim/container.hpp"
#include "shim/loaded_objects.hpp"
#include "shim/rank_mask.hpp"
#include "shim/seat_locks.hpp"

namespace gpuseat::shim {
namespace {

constexpr char k_preload_variable[] = "LD_PRELOAD";
constexpr char k_order_variable[] = "CUDA_DEVICE_ORDER";
constexpr size_t k_most_added = 6;

// Null unless `assignment` sets `name`.
const char* value_in(const char* assignment, const char* name) {
  const size_t length = std::strlen(name);
  if (std::strncmp(assignment, name, length) != 0 || assignment[length] != '=') {
    return nullptr;
  }
  return assignment + length + 1;
}

size_t length_or_zero(const char* text) {
  return text != nullptr ? std::strlen(text) : 0;
}

dev_t g_root_device;
ino_t g_root_inode;

bool has_new_root() {
  struct stat root {};
  return stat("/", &root) == 0 && (root.st_dev != g_root_device || root.st_ino != g_root_inode);
}

// Writes the libraries of `list` that are not the shim, and returns the terminator's place.
char* write_other_libraries(char* text, const char* list) {
  const char* const start = text;
  for (size_t length = 0; *list != '\0'; list += length + std::strspn(list + length, ": ")) {
    length = std::strcspn(list, ": ");
    if (std::string_view(list, length) != shim_path()) {
      text = stpcpy(text, text != start ? ":" : "");
      text = std::copy_n(list, length, text);
    }
  }
  *text = '\0';
  return text;
}

}  // namespace

void remember_origin() {
  shim_path();
  container_cards();
  if (struct stat root{}; stat("/", &root) == 0) {
    g_root_device = root.st_dev;
    g_root_inode = root.st_ino;
  }
}

ChildEnvironment::ChildEnvironment(char* const* given) : m_given(given) {
  if (joined_seats().empty()) {
    return;
  }
  bool names_own_seat = true;
  m_missing_cards = container_cards();
  for (; given != nullptr && given[m_count] != nullptr; ++m_count) {
    const char* assignment = given[m_count];
    if (const char* seat = value_in(assignment, layout::k_seat_variable)) {
      if (*seat == '\0') {
        m_leaves_seat = true;
        return;
      }
      m_lacks_seat = false;
      names_own_seat = std::strtoull(seat, nullptr, 16) == joined_seats()[0]->id;
    }
    m_lacks_directory &= value_in(assignment, layout::k_directory_variable) == nullptr;
    m_lacks_mask &= value_in(assignment, layout::k_mask_variable) == nullptr;
    if (const char* order = value_in(assignment, k_order_variable)) {
      m_order = order;
    }
    if (value_in(assignment, layout::k_container_cards_variable) != nullptr) {
      m_missing_cards = nullptr;
    }
    if (value_in(assignment, k_preload_variable) != nullptr) {
      m_preload = assignment;
    }
  }
  const bool has_shim =
      m_preload != nullptr && std::strstr(m_preload, GPUSEAT_SHIM_NAME) != nullptr;
  const bool has_this_shim = has_shim && std::strstr(m_preload, shim_path()) != nullptr;
  if ((!has_shim || has_this_shim) && access(shim_path(), R_OK) != 0) {
    m_is_out_of_reach = true;
    // A file that is only being reinstalled will be back for the child's own children.
    m_drops_shim = has_shim && (errno != ENOENT || has_new_root());
  } else if (!has_shim && std::strpbrk(shim_path(), " :$") == nullptr) {
    m_missing_shim = shim_path();
  }
  // In a container, another user's process can still read the seat, and prints its own notice.
  m_is_out_of_reach |=
      names_own_seat && !is_in_container() && !child_can_join(joined_seats()[0]->id);
  // A child that is given another seat must not get this seat's cards.
  m_lacks_mask &= names_own_seat;
  if (m_missing_shim != nullptr || m_drops_shim || m_lacks_seat || m_lacks_directory ||
      m_lacks_mask || m_missing_cards != nullptr) {
    constexpr size_t k_names_and_id = 256;
    m_space = (m_count + k_most_added + 1) * sizeof(char*) + k_names_and_id +
              joined_seats()[0]->entry_count * sizeof(layout::Entry::uuid) +
              std::strlen(seat_directory()) + length_or_zero(m_missing_shim) +
              length_or_zero(m_missing_cards) + length_or_zero(m_preload);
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
  const bool keeps_preload = m_missing_shim == nullptr && !m_drops_shim;
  for (size_t i = 0; i < m_count; ++i) {
    if (keeps_preload || value_in(m_given[i], k_preload_variable) == nullptr) {
      *next++ = m_given[i];
    }
  }
  if (m_missing_shim != nullptr) {
    const char* others = m_preload != nullptr ? value_in(m_preload, k_preload_variable) : "";
    text = stpcpy(start_variable(k_preload_variable), m_missing_shim);
    text = stpcpy(stpcpy(text, *others != '\0' ? ":" : ""), others) + 1;
  }
  if (m_drops_shim) {
    text = write_other_libraries(start_variable(k_preload_variable),
                                 value_in(m_preload, k_preload_variable)) +
           1;
  }
  if (m_lacks_seat) {
    text = write_id(start_variable(layout::k_seat_variable), joined_seats()[0]->id) + 1;
  }
  if (m_lacks_directory) {
    text = stpcpy(start_variable(layout::k_directory_variable), seat_directory()) + 1;
  }
  if (m_missing_cards != nullptr) {
    text = stpcpy(start_variable(layout::k_container_cards_variable), m_missing_cards) + 1;
  }
  if (m_lacks_mask) {
    // PyTorch counts devices by the mask before CUDA starts.
    if (m_order == nullptr) {
      text = stpcpy(start_variable(k_order_variable), "PCI_BUS_ID") + 1;
    }
    const bool in_pci_order = m_order == nullptr || std::strcmp(m_order, "PCI_BUS_ID") == 0;
    format_whole_seat(*joined_seats()[0], in_pci_order, start_variable(layout::k_mask_variable));
  }
  *next = nullptr;
  return variables;
}

}  // namespace gpuseat::shim
