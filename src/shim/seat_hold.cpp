#include "shim/seat_hold.hpp"

#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "abi/marks.hpp"
#include "shim/container.hpp"

// A hold is a locked open file description, kept in two ways. A descriptor survives exec, but
// Python's subprocess and many daemons close it; a mapping survives that, but not exec.
namespace gpuseat::shim {
namespace {

constexpr int k_descriptors_searched = 2 * k_deepest_nesting;

struct Hold {
  uint64_t id;
  dev_t device;
  ino_t inode;
  size_t size;
  uint64_t parent;
  uint64_t pid_namespace;      // the seat's
  uint32_t foreign_namespace;  // this process's, if that is another; else 0
  int descriptor;              // where it was put; the program may have closed it since
};

Hold g_holds[k_deepest_nesting];
const layout::Header* g_headers[k_deepest_nesting];
int g_hold_count = 0;
bool g_has_joined = false;
char g_directory[layout::k_longest_directory + 1];

const char* write_path(char* path, uint64_t id) {
  write_id(stpcpy(stpcpy(stpcpy(path, g_directory), "/"), layout::k_seat_prefix), id);
  return path;
}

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

void note_pid_namespace(Hold& hold) {
  struct stat status {};
  if (stat("/proc/self/ns/pid", &status) != 0) {
    hold.foreign_namespace = is_in_container() ? 1 : 0;
  } else {
    hold.foreign_namespace = status.st_ino != hold.pid_namespace ? status.st_ino : 0;
  }
}

// False if the seat has ended.
bool lock(int file, const Hold& hold) {
  if (!layout::join_holders(file, getpid(), hold.foreign_namespace)) {
    return false;
  }
  // The kernel shows this kind of lock with the pid that its reader knows the process by.
  flock(file, LOCK_SH | LOCK_NB);
  return true;
}

// Read, not touched through a mapping: a page fault costs more, in every process of the job.
bool inspect(int file, Hold& hold, layout::Header& header) {
  struct stat status {};
  if (fstat(file, &status) != 0 || pread(file, &header, sizeof header, 0) != sizeof header ||
      !layout::is_sound(header)) {
    return false;
  }
  hold = {.id = hold.id,
          .device = status.st_dev,
          .inode = status.st_ino,
          .size = layout::file_size(header),
          .parent = header.parent,
          .pid_namespace = header.pid_namespace,
          .descriptor = -1};
  return hold.size <= static_cast<size_t>(status.st_size);
}

// Replaces whatever hold was inherited by one that names this process, and then owns `file`.
bool take(int file, Hold& hold, const layout::Header*& header) {
  if (!lock(file, hold)) {
    return false;
  }
  void* mapping = mmap(const_cast<layout::Header*>(header), hold.size, PROT_READ,
                       MAP_SHARED | (header == nullptr ? 0 : MAP_FIXED), file, 0);
  if (mapping == MAP_FAILED) {
    return false;
  }
  header = static_cast<const layout::Header*>(mapping);
  const int inherited = find_descriptor(hold);
  hold.descriptor = make_inheritable(file, inherited != file ? inherited : -1);
  return true;
}

bool join(Hold& hold, const layout::Header*& header) {
  const int file = open_seat(hold.id);
  if (file < 0) {
    return false;
  }
  if (layout::Header copy{}; inspect(file, hold, copy)) {
    // Asking /proc would add a third to the shim's cost. Where the claimant's pid is a process,
    // this is almost surely its namespace, and a mistake only makes status show a wrong pid.
    if (is_in_container() || getpgid(copy.pid) < 0) {
      note_pid_namespace(hold);
    }
    if (take(file, hold, header)) {
      using enum layout::Mark;
      set_mark(hold.descriptor, copy, is_in_container() ? shim_joined_in_container : shim_joined);
      return true;
    }
  }
  close(file);
  return false;
}

// A container's user is often not the seat's. It cannot hold the seat, but can keep to its limits.
bool read_without_holding(Hold& hold, const layout::Header*& header) {
  const int file = is_in_container() ? open_seat(hold.id, O_RDONLY) : -1;
  if (file < 0) {
    return false;
  }
  layout::Header copy{};
  void* mapping = layout::is_locked(file) && inspect(file, hold, copy)
                      ? mmap(nullptr, hold.size, PROT_READ, MAP_SHARED, file, 0)
                      : MAP_FAILED;
  close(file);
  header = mapping != MAP_FAILED ? static_cast<const layout::Header*>(mapping) : nullptr;
  return header != nullptr;
}

void rejoin_after_fork() {
  const int saved_errno = errno;
  const bool has_new_namespace = getppid() == 0;
  for (int i = 0; i < g_hold_count; ++i) {
    if (has_new_namespace) {
      note_pid_namespace(g_holds[i]);
    }
    if (const int file = open_seat(g_holds[i].id);
        file >= 0 && !take(file, g_holds[i], g_headers[i])) {
      close(file);
    }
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
  char path[PATH_MAX];
  return open(write_path(path, id), access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

// Not by opening it, as this process may have capabilities that end with exec.
bool child_can_join(uint64_t id) {
  char path[PATH_MAX];
  return access(write_path(path, id), R_OK | W_OK) == 0;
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
    if (!join(hold, g_headers[g_hold_count]) &&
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

bool mark_seats(layout::Mark mark) {
  bool is_new = false;
  for (int i = 0; i < g_hold_count; ++i) {
    is_new |= set_mark(find_descriptor(g_holds[i]), *g_headers[i], mark);
  }
  return is_new;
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
    } else if (const int file = open_seat(g_holds[i].id); file >= 0) {
      if (lock(file, g_holds[i])) {
        descriptor = make_inheritable(file, -1);
      } else {
        close(file);
      }
    }
    if (descriptor >= 0) {
      holds.descriptors[holds.count++] = descriptor;
    }
  }
  return holds;
}

}  // namespace gpuseat::shim
