#include "shim/seat_hold.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "ledger/layout.hpp"
#include "shim/container.hpp"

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
  size_t size;
  uint64_t parent;
  int descriptor;  // where it was put; the program may have closed it since
};

Hold g_holds[k_deepest_nesting];
const layout::Header* g_headers[k_deepest_nesting];
int g_hold_count = 0;
bool g_has_joined = false;
char g_directory[k_longest_path - 32];

bool is_seat(int descriptor, const Hold& hold) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && status.st_dev == hold.device &&
         status.st_ino == hold.inode;
}

int find_descriptor(const Hold& hold) {
  if (hold.descriptor > 0 && is_seat(hold.descriptor, hold)) {
    return hold.descriptor;
  }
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
  if (moved < 0 && file > STDERR_FILENO) {  // the limit on descriptors is lower than that
    fcntl(file, F_SETFD, 0);
    return file;
  }
  close(file);
  return moved;
}

// Opens the seat under a lock of this process's own; -1 if it has ended.
int lock_seat(uint64_t id) {
  const int file = open_seat(id);
  if (file >= 0 && !layout::join_holders(file, getpid())) {
    close(file);
    return -1;
  }
  return file;
}

// Read, not touched through a mapping: a page fault costs more, in every process of the job.
bool inspect(int file, Hold& hold) {
  struct stat status {};
  layout::Header header{};
  if (fstat(file, &status) != 0 || pread(file, &header, sizeof header, 0) != sizeof header ||
      !layout::is_sound(header)) {
    return false;
  }
  hold = {hold.id, status.st_dev, status.st_ino, layout::file_size(header), header.parent, -1};
  return hold.size <= static_cast<size_t>(status.st_size);
}

// Replaces whatever hold was inherited by one that names this process.
bool take(Hold& hold, const layout::Header*& header) {
  const int file = lock_seat(hold.id);
  if (file < 0) {
    return false;
  }
  const bool is_new = header == nullptr;
  void* mapping = !is_new || inspect(file, hold)
                      ? mmap(const_cast<layout::Header*>(header), hold.size, PROT_READ,
                             MAP_SHARED | (is_new ? 0 : MAP_FIXED), file, 0)
                      : MAP_FAILED;
  if (mapping == MAP_FAILED) {
    close(file);
    return false;
  }
  header = static_cast<const layout::Header*>(mapping);
  const int inherited = find_descriptor(hold);
  hold.descriptor = make_inheritable(file, inherited != file ? inherited : -1);
  return true;
}

// A container's user is often not the seat's. It cannot hold the seat, but can keep to its limits.
bool read_without_holding(Hold& hold, const layout::Header*& header) {
  const int file = is_in_container() ? open_seat(hold.id, O_RDONLY) : -1;
  if (file < 0) {
    return false;
  }
  void* mapping = layout::is_locked(file) && inspect(file, hold)
                      ? mmap(nullptr, hold.size, PROT_READ, MAP_SHARED, file, 0)
                      : MAP_FAILED;
  close(file);
  header = mapping != MAP_FAILED ? static_cast<const layout::Header*>(mapping) : nullptr;
  return header != nullptr;
}

void rejoin_after_fork() {
  const int saved_errno = errno;
  for (int i = 0; i < g_hold_count; ++i) {
    take(g_holds[i], g_headers[i]);
  }
  errno = saved_errno;
}

}  // namespace

HeldSeats held_seats() {
  join_seats();  // another library's constructor may use CUDA before the shim's has run
  return {g_headers, g_hold_count};
}

const char* seat_directory() {
  return g_directory;
}

char* write_id(char* text, uint64_t id) {
  for (int shift = 60; shift >= 0; shift -= 4) {
    *text++ = "0123456789abcdef"[id >> shift & 0xf];
  }
  *text = '\0';
  return text;
}

int open_seat(uint64_t id, int access) {
  char path[k_longest_path];
  write_id(stpcpy(stpcpy(stpcpy(path, g_directory), "/"), layout::k_seat_prefix), id);
  return open(path, access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

void join_seats() {
  if (g_has_joined) {
    return;
  }
  g_has_joined = true;
  const char* seat = getenv(layout::k_seat_variable);
  const char* directory = getenv(layout::k_directory_variable);
  if (seat == nullptr || directory == nullptr || strlen(directory) >= sizeof g_directory) {
    return;
  }
  stpcpy(g_directory, directory);
  for (uint64_t id = strtoull(seat, nullptr, 16); id != 0 && g_hold_count < k_deepest_nesting;) {
    Hold& hold = g_holds[g_hold_count];
    hold.id = id;
    if (!take(hold, g_headers[g_hold_count]) &&
        !read_without_holding(hold, g_headers[g_hold_count])) {
      break;
    }
    ++g_hold_count;
    id = hold.parent;
  }
  if (g_hold_count > 0) {
    pthread_atfork(nullptr, nullptr, rejoin_after_fork);
  }
}

void keep_seats_back() {
  for (int i = 0; i < g_hold_count; ++i) {
    fcntl(find_descriptor(g_holds[i]), F_SETFD, FD_CLOEXEC);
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
