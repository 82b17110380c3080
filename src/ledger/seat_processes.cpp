#include "ledger/seat_processes.hpp"

#include <unistd.h>

#include <climits>

#include "ledger/layout.hpp"

namespace gpuseat {

// Under a limit on descriptors too low for the usual numbers, it keeps its own.
void leave_open_across_exec(int descriptor) {
  if (descriptor >= 0 && fcntl(descriptor, F_DUPFD, layout::k_first_descriptor) < 0) {
    fcntl(descriptor, F_SETFD, 0);
  }
}

std::vector<pid_t> read_holders(const File& file) {
  constexpr size_t k_most_holders = 4096;
  constexpr off_t k_first = layout::k_first_holder_byte;
  std::vector<pid_t> holders;
  // The kernel names any one lock of a range, so the search goes on to both sides of it.
  std::vector<std::pair<off_t, off_t>> ranges{
      {k_first, k_first + layout::k_bytes_per_pid * INT_MAX}};
  while (!ranges.empty() && holders.size() < k_most_holders) {
    const auto [start, end] = ranges.back();
    ranges.pop_back();
    struct flock lock = layout::byte_range(F_RDLCK, start, end - start);
    if (start >= end || fcntl(file.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) {
      continue;
    }
    const off_t byte = std::max(lock.l_start, start);
    holders.push_back(static_cast<pid_t>((byte - k_first) / layout::k_bytes_per_pid));
    ranges.emplace_back(start, byte);
    ranges.emplace_back(lock.l_len > 0 && lock.l_len < end ? lock.l_start + lock.l_len : end, end);
  }
  std::ranges::sort(holders);
  holders.erase(std::unique(holders.begin(), holders.end()), holders.end());
  return holders;
}

// Read and not mapped, since the file's owner could truncate it under us.
void read_usage(const File& file, Seat& seat) {
  layout::Header header{};
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header || !layout::is_sound(header) ||
      header.slot_count == 0 || header.entry_count != seat.shares.size()) {
    return;
  }
  const layout::UsageWords places{header.entry_count};
  std::vector<uint64_t> words(places.count(header.slot_count));
  const auto size = static_cast<ssize_t>(words.size() * sizeof(uint64_t));
  if (pread(file.get(), words.data(), size, header.usage_offset) != size ||
      words[layout::UsageWords::k_slots_used] == 0) {
    return;
  }
  seat.refusals = words[layout::UsageWords::k_refusals];
  seat.usage.assign(header.entry_count, {});
  for (size_t entry = 0; entry < seat.usage.size(); ++entry) {
    seat.usage[entry].peak = std::min(words[places.peak(entry)], k_largest_size);
    seat.usage[entry].last_active =
        Moment(std::min<uint64_t>(words[places.last_active(entry)], k_never.count()));
  }
  for (size_t slot = 0;
       slot < std::min<uint64_t>(words[layout::UsageWords::k_slots_used], header.slot_count);
       ++slot) {
    if (layout::is_locked(file.get(), layout::k_first_slot_byte + static_cast<off_t>(slot), 1)) {
      for (size_t entry = 0; entry < seat.usage.size(); ++entry) {
        Bytes& now = seat.usage[entry].now;
        now = std::min(now + std::min(words[places.use(slot, entry)], k_largest_size),
                       k_largest_size);
      }
    }
  }
}

Denials read_denials(const File& file) {
  using Words = layout::UsageWords;
  layout::Header header{};
  uint64_t words[Words::k_denied_bytes + 1];
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header || header.slot_count == 0 ||
      pread(file.get(), words, sizeof words, header.usage_offset) != sizeof words) {
    return {};
  }
  return {words[Words::k_denials], words[Words::k_standing_denials] != 0,
          words[Words::k_denied_bytes]};
}

}  // namespace gpuseat
