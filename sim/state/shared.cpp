#include "state/shared.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace sim {
namespace {

pthread_mutex_t g_attach_mutex = PTHREAD_MUTEX_INITIALIZER;
std::atomic<State*> g_state;
char g_location[PATH_MAX];

int open_held_by(const char* process, int number, const char* name) {
  char path[320];
  char target[128] = {};
  std::snprintf(path, sizeof path, "/proc/%s/fd/%d", process, number);
  if (readlink(path, target, sizeof target - 1) < 0 || std::strstr(target, name) == nullptr) {
    return -1;
  }
  return open(path, O_RDWR | O_CLOEXEC);
}

// Python's subprocess closes inherited descriptors, so any process that still has it will do.
int open_anonymous(const char* location) {
  char first[16];
  char name[64];
  int number = 0;
  if (std::sscanf(location, "%15[0-9]:%d:%63s", first, &number, name) != 3) {
    return -1;
  }
  int file = open_held_by("self", number, name);
  if (file < 0) {
    file = open_held_by(first, number, name);
  }
  if (DIR* processes = file < 0 ? opendir("/proc") : nullptr) {
    for (const dirent* entry = nullptr; file < 0 && (entry = readdir(processes)) != nullptr;) {
      file = open_held_by(entry->d_name, number, name);
    }
    closedir(processes);
  }
  return file;
}

State* map_state() {
  const int file = reopen_state();
  if (file < 0) {
    return nullptr;
  }
  struct stat status {};
  void* memory = MAP_FAILED;
  if (fstat(file, &status) == 0 && status.st_size == sizeof(State)) {
    memory = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  close(file);
  if (memory == MAP_FAILED) {
    return nullptr;
  }
  // Read-ahead over the unused accounts would cost more than the rest of start-up.
  madvise(memory, sizeof(State), MADV_RANDOM);
  if (static_cast<State*>(memory)->magic != k_magic) {
    munmap(memory, sizeof(State));
    return nullptr;
  }
  return static_cast<State*>(memory);
}

}  // namespace

State* attach(const char* location) {
  if (g_state == nullptr && location != nullptr) {
    pthread_mutex_lock(&g_attach_mutex);
    if (g_state == nullptr) {
      std::strncpy(g_location, location, sizeof g_location - 1);
      g_state = map_state();
    }
    pthread_mutex_unlock(&g_attach_mutex);
  }
  return g_state;
}

State* attach() {
  return attach(std::getenv(k_state_variable));
}

State& state() {
  return *g_state;
}

int reopen_state() {
  return g_location[0] == '/' ? open(g_location, O_RDWR | O_CLOEXEC) : open_anonymous(g_location);
}

void sleep_ms(uint32_t milliseconds) {
  timespec left{milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
  while (milliseconds != 0 && nanosleep(&left, &left) != 0 && errno == EINTR) {
  }
}

void log_line(const char* variable, const char* text) {
  const char* path = std::getenv(variable);
  const int file = path == nullptr ? -1 : open(path, O_WRONLY | O_APPEND | O_CREAT, 0666);
  if (file >= 0) {
    dprintf(file, "%s\n", text);
    close(file);
  }
}

int driver_major() {
  return std::atoi(state().machine.driver);
}

int cuda_version() {
  constexpr int k_releases[][2] = {{590, 13010}, {580, 13000}, {575, 12090}, {570, 12080},
                                   {560, 12060}, {555, 12050}, {550, 12040}, {545, 12030},
                                   {535, 12020}, {530, 12010}, {525, 12000}, {520, 11080},
                                   {515, 11070}, {510, 11060}, {470, 11040}, {450, 11000}};
  for (const auto& [driver, cuda] : k_releases) {
    if (driver_major() >= driver) {
      return cuda;
    }
  }
  return 10020;
}

unsigned pci_bus(int device) {
  return 1 + 3 * state().card_of(device);
}

int card_at(const char* bus_id) {
  unsigned domain = 0;
  unsigned bus = 0;
  if (std::sscanf(bus_id, "%x:%x:", &domain, &bus) == 2 && domain == 0) {
    for (int card = 0; card < state().machine.card_count; ++card) {
      if (pci_bus(card) == bus) {
        return card;
      }
    }
  }
  return k_none;
}

bool nvlinked(int first, int second) {
  const Device* devices = state().machine.devices;
  return first != second && devices[first].nvlink_group != k_none &&
         devices[first].nvlink_group == devices[second].nvlink_group;
}

}  // namespace sim
