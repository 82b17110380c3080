#include "shim/process_tracker.hpp"

#include <new>

namespace gpuseat::shim {
namespace {

MemoryTracker* g_tracker;
pthread_mutex_t g_creating = PTHREAD_MUTEX_INITIALIZER;
pthread_once_t g_fork_handlers = PTHREAD_ONCE_INIT;

// A child needs a new tracker: it has none of its parent's GPU memory, and the old one's mutexes
// may stay locked for ever. A fork waits while a tracker is being made, because the child would
// inherit the descriptor that locks its slot.
void handle_forks() {
  pthread_atfork([] { pthread_mutex_lock(&g_creating); }, [] { pthread_mutex_unlock(&g_creating); },
                 [] {
                   g_tracker = nullptr;
                   pthread_mutex_unlock(&g_creating);
                 });
}

MemoryTracker* create_tracker() {
  const Seats seats = joined_seats();
  if (seats.empty()) {
    return nullptr;
  }
  pthread_once(&g_fork_handlers, handle_forks);
  pthread_mutex_lock(&g_creating);
  if (g_tracker == nullptr) {
    void* storage = std::aligned_alloc(alignof(MemoryTracker), sizeof(MemoryTracker));
    if (storage == nullptr) {
      std::abort();
    }
    __atomic_store_n(&g_tracker, new (storage) MemoryTracker(seats), __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&g_creating);
  return g_tracker;
}

}  // namespace

MemoryTracker* process_tracker() {
  if (t_inside_driver) {
    return nullptr;
  }
  MemoryTracker* tracker = __atomic_load_n(&g_tracker, __ATOMIC_ACQUIRE);
  return tracker != nullptr ? tracker : create_tracker();
}

}  // namespace gpuseat::shim
