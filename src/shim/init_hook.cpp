// Keeps the job on its seat's cards. The driver reads the mask once, in cuInit.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "shim/driver.hpp"
#include "shim/rank_mask.hpp"
#include "shim/seat_locks.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {
namespace {

using layout::k_mask_variable;
using layout::SeatMask;

void set_mask_variable(const layout::Header& seat, const SeatMask& mask) {
  char text[k_longest_mask];
  format_mask(seat, mask, text);
  // Other threads may be reading the environment, so it is left alone where it can be.
  const char* current = std::getenv(k_mask_variable);
  if (current == nullptr || std::strcmp(current, text) != 0) {
    setenv(k_mask_variable, text, 1);
  }
}

void report_mask_outside_seat(const layout::Header& seat, const char* mask) {
  char shown[81] = "";
  for (size_t i = 0; mask[i] != '\0' && i + 1 < sizeof shown; ++i) {
    shown[i] = mask[i] >= ' ' && mask[i] <= '~' ? mask[i] : '?';
  }
  dprintf(
      STDERR_FILENO,
      "gpuseat: CUDA will not start, as CUDA_VISIBLE_DEVICES=%s goes outside this job's seat of "
      "%u GPU%s; number them from 0, or ask for more with --gpus\n",
      shown, seat.entry_count, seat.entry_count == 1 ? "" : "s");
}

// Puts `replacement` in the place of the mask's assignment, and returns the old one. Unlike setenv,
// it moves nothing that another thread may be reading.
char* swap_assignment(char* replacement) {
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (std::strncmp(*variable, replacement, sizeof k_mask_variable) == 0) {
      return std::exchange(*variable, replacement);
    }
  }
  return nullptr;
}

// The job keeps its indices, which some libraries parse as integers. The driver is given UUIDs,
// since its numbers shift when a card is lost, and differ under MPS and beside MIG.
Status start_by_uuid(const layout::Header& seat, const SeatMask& mask, unsigned flags) {
  static char s_assignment[sizeof k_mask_variable + k_longest_mask];
  char* end = stpcpy(stpcpy(s_assignment, k_mask_variable), "=");
  for (int i = 0; i < mask.count; ++i) {
    end += std::snprintf(end, sizeof(layout::Entry::uuid) + 1, "%s%.63s", i > 0 ? "," : "",
                         layout::entry_of(seat, mask.positions[i]).uuid);
  }
  char* const own = swap_assignment(s_assignment);
  const Status status = driver::cuInit(flags);
  if (own != nullptr) {
    swap_assignment(own);
  }
  return status;
}

// The first of the mask's cards that CUDA does not show in its place; null if it shows them all.
// Older drivers give a MIG instance its card's UUID, so instances are not checked.
const layout::Entry* find_missing_card(const layout::Header& seat, const SeatMask& mask) {
  for (int i = 0; i < mask.count; ++i) {
    const layout::Entry& entry = layout::entry_of(seat, mask.positions[i]);
    if (std::strncmp(entry.uuid, "MIG-", 4) != 0 && uuid_of(i) != parse_uuid(entry.uuid)) {
      return &entry;
    }
  }
  return nullptr;
}

bool names_a_card_twice(const SeatMask& mask) {
  return std::any_of(mask.positions, mask.positions + mask.count, [&](int position) {
    return std::count(mask.positions, mask.positions + mask.count, position) > 1;
  });
}

Status start_in_seat(const layout::Header& seat, unsigned flags) {
  static bool s_has_reported;
  const SeatMask mask = current_mask(seat);
  if (mask.goes_outside) {
    if (!std::exchange(s_has_reported, true)) {
      report_mask_outside_seat(seat, std::getenv(k_mask_variable));
    }
    return k_invalid_device;
  }
  if (mask.count == 0) {
    return driver::cuInit(flags);
  }
  set_mask_variable(seat, mask);
  const Status status = start_by_uuid(seat, mask, flags);
  if ((status != k_success && status != k_no_gpu) || names_a_card_twice(mask)) {
    return status;
  }
  const layout::Entry* missing = find_missing_card(seat, mask);
  if (missing == nullptr) {
    return status;
  }
  if (!std::exchange(s_has_reported, true)) {
    dprintf(STDERR_FILENO,
            "gpuseat: CUDA will not start, as it does not find GPU %u of this job's seat; run "
            "'gpuseat doctor'\n",
            missing->index);
  }
  return k_no_gpu;
}

}  // namespace

Status cuInit(unsigned flags) {
  static bool s_started;
  const Seats seats = joined_seats();
  if (seats.empty() || t_inside_driver || __atomic_load_n(&s_started, __ATOMIC_ACQUIRE)) {
    return driver::cuInit(flags);
  }
  // The driver makes other threads wait for the first one's start too.
  static Mutex s_starting;
  const Lock lock(s_starting);
  const Status status = start_in_seat(*seats[0], flags);
  if (status == k_success) {
    __atomic_store_n(&s_started, true, __ATOMIC_RELEASE);
  }
  return status;
}

}  // namespace gpuseat::shim
