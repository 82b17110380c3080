#pragma once

// The ledger's files, byte for byte. Different releases share one ledger, so nothing here may
// move or change its meaning: a later format appends fields and raises `header_size` or
// `entry_size`. The shim includes this file, so it must need nothing but libc.

#include <fcntl.h>
#include <sys/types.h>

#include <cstdint>

namespace gpuseat::layout {

constexpr uint64_t k_magic = 0x0074616573757067;  // "gpuseat" on a little-endian machine
constexpr uint32_t k_version = 1;

// A file's name is one of these, then its id as 16 hexadecimal digits.
constexpr char k_seat_prefix[] = "seat-";
constexpr char k_ticket_prefix[] = "ticket-";

constexpr uint32_t k_exclusive = 1 << 0;
constexpr uint32_t k_pack = 1 << 1;
constexpr uint32_t k_ignores_outside_use = 1 << 2;

// The only part that its owner rewrites. Times are nanoseconds since boot.
struct Progress {
  uint64_t confirmed;
  int64_t due;
  int64_t hold_from;
  int64_t hold_until;
  int64_t user_seated_until;
};

// The owner is the file's, which nobody else can forge.
struct Header {
  uint64_t magic;
  uint32_t version;
  uint32_t header_size;
  uint32_t entry_size;
  uint32_t entry_count;
  uint64_t id;
  uint64_t parent;
  uint64_t ticket;
  uint64_t pid_namespace;
  int64_t created;
  Progress progress;
  int32_t pid;
  uint32_t flags;
  uint32_t count;
  uint32_t max_gpus_per_user;
  uint64_t idle_memory;
};
static_assert(sizeof(Header) == 128);

// One per device, after the header.
struct Entry {
  char uuid[64];
  uint64_t bytes;
  uint16_t model;
  uint16_t rank;
  uint32_t unused;
};
static_assert(sizeof(Entry) == 80);

constexpr uint32_t k_most_entries = 256;

// A record lives while anyone has an open-file-description write lock on any byte of it. Each
// process locks a byte, far past the file's end, whose place gives its pid. There are several per
// pid because a process still has its old byte just after exec, and pid namespaces overlap.
constexpr off_t k_first_holder_byte = off_t{1} << 32;
constexpr off_t k_bytes_per_pid = 8;

// The descriptors that a job inherits start here, clear of those that shell scripts name.
constexpr int k_first_descriptor = 50;

// Tell a job's shim where its seat is.
constexpr char k_seat_variable[] = "GPUSEAT_SEAT";
constexpr char k_directory_variable[] = "GPUSEAT_SEAT_DIR";

inline struct flock byte_range(short type, off_t start, off_t length) {
  struct flock range {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = start;
  range.l_len = length;  // 0: to the end, however far
  return range;
}

inline bool try_lock(int file, short type, off_t start, off_t length) {
  struct flock range = byte_range(type, start, length);
  return fcntl(file, F_OFD_SETLK, &range) == 0;
}

inline bool lock_as_holder(int file, pid_t pid) {
  for (off_t lane = 0; lane < k_bytes_per_pid; ++lane) {
    if (try_lock(file, F_WRLCK, k_first_holder_byte + pid * k_bytes_per_pid + lane, 1)) {
      return true;
    }
  }
  return false;
}

// Whether another description holds a write lock in the range. Waiters' read locks do not count.
inline bool is_locked(int file, off_t start = 0, off_t length = 0) {
  struct flock range = byte_range(F_RDLCK, start, length);
  return fcntl(file, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace gpuseat::layout
