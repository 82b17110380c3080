// Keeps the job on its seat's cards. The driver reads the mask once, in cuInit.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "shim/driver.hpp"
#include "shim/rank_mask.hpp"
#include "shim/seat_hold.hpp"

namespace gpuseat::shim {
namespace {

using layout::k_mask_variable;
using layout::SeatMask;

void write_mask(const layout::Header& seat, const SeatMask& mask) {
  char text[k_longest_mask];
  format_mask(seat, mask, text);
  // Other threads may be reading the environment, so it is left alone where it can be.
  const char* current = std::getenv(k_mask_variable);
  if (current == nullptr || std::strcmp(current, text) != 0) {
    setenv(k_mask_variable, text, 1);
  }
}

void complain(const layout::Header& seat, const char* mask) {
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

}  // namespace

Status cuInit(unsigned flags) {
  static bool s_started;
  static bool s_has_complained;
  const HeldSeats seats = held_seats();
  if (seats.count == 0 || t_inside_driver || __atomic_load_n(&s_started, __ATOMIC_ACQUIRE)) {
    return driver::cuInit(flags);
  }
  const layout::Header& seat = *seats.headers[0];
  const SeatMask mask = current_mask(seat);
  if (mask.goes_outside) {
    if (!__atomic_exchange_n(&s_has_complained, true, __ATOMIC_RELAXED)) {
      complain(seat, std::getenv(k_mask_variable));
    }
    return k_invalid_device;
  }
  if (mask.count > 0) {
    write_mask(seat, mask);
  }
  const Status status = driver::cuInit(flags);
  if (status == k_success) {
    __atomic_store_n(&s_started, true, __ATOMIC_RELEASE);
  }
  return status;
}

}  // namespace gpuseat::shim
