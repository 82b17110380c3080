#include "shim/rank_mask.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "abi/launchers.hpp"
#include "shim/container.hpp"
#include "shim/seat_locks.hpp"

namespace gpuseat::shim {
namespace {

using layout::SeatMask;

bool has_value(const char* name, const char* value) {
  const char* text = std::getenv(name);
  return text != nullptr && std::strcmp(text, value) == 0;
}

// -1 unless the variable starts with a number.
long number_in(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr && *text >= '0' && *text <= '9' ? std::strtol(text, nullptr, 10) : -1;
}

// -1 unless --per-rank applies to this process.
long own_position() {
  if (!has_value(layout::k_own_card_variable, layout::k_own_card_by_rank)) {
    return number_in(layout::k_own_card_variable);
  }
  for (const Launcher& launcher : k_launchers) {
    if (number_in(launcher.count) > 1 && launcher.applies()) {
      return number_in(launcher.index);
    }
  }
  return -1;
}

SeatMask read_mask(const layout::Header& seat, const char* text) {
  return layout::read_seat_mask(text, static_cast<int>(seat.entry_count),
                                (seat.flags & layout::k_mask_has_indices) != 0, [&](int position) {
                                  const layout::Entry& entry = layout::entry_of(seat, position);
                                  return layout::SeatCard{entry.uuid, entry.index};
                                });
}

// What NVML calls the card where this process runs; -1 if that is not known.
int index_here(const layout::Header& seat, int position) {
  const layout::Entry& entry = layout::entry_of(seat, position);
  if (const char* cards = container_cards()) {
    return layout::index_in_container(cards, entry.uuid);
  }
  if (is_in_container() || (seat.flags & layout::k_mask_has_indices) == 0) {
    return -1;
  }
  return static_cast<int>(entry.index);
}

void write_mask(const layout::Header& seat, const SeatMask& mask, bool in_pci_order, char* text) {
  const bool by_index =
      in_pci_order && std::all_of(mask.positions, mask.positions + mask.count,
                                  [&](int position) { return index_here(seat, position) >= 0; });
  *text = '\0';
  for (int i = 0; i < mask.count; ++i) {
    const layout::Entry& entry = layout::entry_of(seat, mask.positions[i]);
    const char* comma = i > 0 ? "," : "";
    if (by_index) {
      text += std::snprintf(text, sizeof entry.uuid + 1, "%s%d", comma,
                            index_here(seat, mask.positions[i]));
    } else {
      text += std::snprintf(text, sizeof entry.uuid + 1, "%s%.63s", comma, entry.uuid);
    }
  }
}

// In place where it can be: bash has a setenv of its own, and Go reads the initial stack.
void replace_mask(const layout::Header& seat, const SeatMask& mask) {
  static char s_assignment[sizeof layout::k_mask_variable + k_longest_mask];
  char* const value = stpcpy(stpcpy(s_assignment, layout::k_mask_variable), "=");
  format_mask(seat, mask, value);
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::strncmp(*variable, s_assignment, value - s_assignment) == 0) {
      *variable = s_assignment;
      return;
    }
  }
  putenv(s_assignment);
}

}  // namespace

SeatMask current_mask(const layout::Header& seat) {
  const SeatMask mask = read_mask(seat, std::getenv(layout::k_mask_variable));
  const long own = own_position();
  if (own < 0 || (mask.count == 0 && !mask.goes_outside)) {
    return mask;
  }
  return {.positions = {static_cast<int>(own % seat.entry_count)}, .count = 1};
}

void format_mask(const layout::Header& seat, const SeatMask& mask, char* text) {
  write_mask(seat, mask, has_value("CUDA_DEVICE_ORDER", "PCI_BUS_ID"), text);
}

void format_whole_seat(const layout::Header& seat, bool in_pci_order, char* text) {
  SeatMask mask{};
  for (int position = 0;
       position < std::min(static_cast<int>(seat.entry_count), SeatMask::k_most_cards);
       ++position) {
    if (container_cards() == nullptr || index_here(seat, position) >= 0) {
      mask.positions[mask.count++] = position;
    }
  }
  write_mask(seat, mask, in_pci_order, text);
}

void correct_rank_mask() {
  const Seats seats = joined_seats();
  if (seats.empty()) {
    return;
  }
  if (own_position() >= 0) {
    if (const SeatMask own = current_mask(*seats[0]); own.count > 0) {
      replace_mask(*seats[0], own);
    }
  } else if (is_slurm_task() && in_slurm_step()) {
    // srun drops the mask, or sets it to the whole allocation's cards.
    const char* text = std::getenv(layout::k_mask_variable);
    if (text == nullptr || read_mask(*seats[0], text).goes_outside) {
      replace_mask(*seats[0], read_mask(*seats[0], nullptr));
    }
  }
}

}  // namespace gpuseat::shim
