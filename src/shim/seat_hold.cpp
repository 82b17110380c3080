#include "shim/seat_hold.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "ledger/layout.hpp"

// A hold is a locked open file description, kept in two ways. A descriptor survives exec, but
// Python's subprocess and many daemons close it; a mapping survives that, but not exec.
namespace gpuseat::shim {
namespace {

constexpr int k_descriptors_searched = 2 * k_deepest_nesting;
constexpr size_t k_longest_path = 512;

struct Hold {
  uint64_t id;
  dev_t device;
  ino_t inode;
  void* mapping;
};

Hold g_holds[k_deepest_nesting];
int g_hold_count = 0;
char g_directory[k_longest_path - 32];

int open_seat(uint64_t id) {
  char path[k_longest_path];
  char* end = stpcpy(stpcpy(stpcpy(path, g_directory), "/"), layout::k_seat_prefix);
  for (int shift = 60; shift >= 0; shift -= 4) {
    *end++ = "0123456789abcdef"[id >> shift & 0xf];
  }
  *end = '\0';
  return open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool is_seat(int descriptor, const Hold& hold) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && status.st_dev == hold.device &&
         status.st_ino == hold.inode;
}

int find_descriptor(const Hold& hold) {
  for (int i = 0; i < k_descriptors_searched; ++i) {
    if (is_seat(layout::k_first_descriptor + i, hold)) {
      return layout::k_first_descriptor + i;
    }
  }
  return -1;
}

// Moves `file` among the inherited descriptors, over the seat's old one so that none pile up.
int make_inheritable(int file, int old_descriptor) {
  const int moved = old_descriptor >= 0 ? dup2(file, old_descriptor)
                                        : fcntl(file, F_DUPFD, layout::k_first_descriptor);
  close(file);
  return moved;
}

// Opens the seat under a lock of this process's own; -1 if it has ended. An ended seat must stay
// so, for its cards may have been given away.
int lock_seat(uint64_t id) {
  const int file = open_seat(id);
  if (file >= 0 && !(layout::is_locked(file) && layout::lock_as_holder(file, getpid()) &&
                     layout::is_locked(file))) {
    close(file);
    return -1;
  }
  return file;
}

// Replaces whatever hold was inherited by one that names this process.
bool take(Hold& hold) {
  const int file = lock_seat(hold.id);
  struct stat status {};
  if (file < 0 || fstat(file, &status) != 0) {
    return false;
  }
  hold.device = status.st_dev;
  hold.inode = status.st_ino;
  void* mapping = mmap(hold.mapping, sizeof(layout::Header), PROT_READ,
                       MAP_SHARED | (hold.mapping != nullptr ? MAP_FIXED : 0), file, 0);
  hold.mapping = mapping != MAP_FAILED ? mapping : nullptr;
  const int inherited = find_descriptor(hold);
  make_inheritable(file, inherited != file ? inherited : -1);
  return true;
}

uint64_t parent_of(const Hold& hold) {
  layout::Header header{};
  const bool readable = pread(find_descriptor(hold), &header, sizeof header, 0) == sizeof header;
  return readable && header.magic == layout::k_magic ? header.parent : 0;
}

void rejoin_after_fork() {
  const int saved_errno = errno;
  for (int i = 0; i < g_hold_count; ++i) {
    take(g_holds[i]);
  }
  errno = saved_errno;
}

}  // namespace

void join_seats() {
  const char* seat = getenv(layout::k_seat_variable);
  const char* directory = getenv(layout::k_directory_variable);
  if (seat == nullptr || directory == nullptr || strlen(directory) >= sizeof g_directory) {
    return;
  }
  stpcpy(g_directory, directory);
  for (uint64_t id = strtoull(seat, nullptr, 16); id != 0 && g_hold_count < k_deepest_nesting;) {
    Hold& hold = g_holds[g_hold_count];
    hold.id = id;
    if (!take(hold)) {
      break;
    }
    ++g_hold_count;
    id = parent_of(hold);
  }
  if (g_hold_count > 0) {
    pthread_atfork(nullptr, nullptr, rejoin_after_fork);
  }
}

Holds pass_seats_on() {
  Holds holds{};
  for (int i = 0; i < g_hold_count; ++i) {
    int descriptor = find_descriptor(g_holds[i]);
    if (descriptor >= 0) {
      fcntl(descriptor, F_SETFD, 0);
    } else if (const int file = lock_seat(g_holds[i].id); file >= 0) {
      descriptor = make_inheritable(file, -1);
    }
    if (descriptor >= 0) {
      holds.descriptors[holds.count++] = descriptor;
    }
  }
  return holds;
}

}  // namespace gpuseat::shim
