#include "shim/books.hpp"

#include <new>

namespace gpuseat::shim {
namespace {

Books* g_books;
pthread_mutex_t g_opening = PTHREAD_MUTEX_INITIALIZER;
pthread_once_t g_fork_handlers = PTHREAD_ONCE_INIT;

// A child has none of its parent's GPU memory, and the old books' locks may be held for ever.
// No fork happens while a slot is being taken, or the child would keep it alive.
void handle_forks() {
  pthread_atfork([] { pthread_mutex_lock(&g_opening); }, [] { pthread_mutex_unlock(&g_opening); },
                 [] {
                   g_books = nullptr;
                   pthread_mutex_unlock(&g_opening);
                 });
}

Books* open_books() {
  const HeldSeats seats = held_seats();
  if (seats.count == 0) {
    return nullptr;
  }
  pthread_once(&g_fork_handlers, handle_forks);
  pthread_mutex_lock(&g_opening);
  if (g_books == nullptr) {
    void* storage = std::aligned_alloc(alignof(Books), sizeof(Books));
    if (storage == nullptr) {
      std::abort();
    }
    __atomic_store_n(&g_books, new (storage) Books(seats), __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&g_opening);
  return g_books;
}

}  // namespace

Books* books() {
  if (t_inside_driver) {
    return nullptr;
  }
  Books* open = __atomic_load_n(&g_books, __ATOMIC_ACQUIRE);
  return open != nullptr ? open : open_books();
}

Reservation Books::reserve(Ordinal device, Bytes bytes) {
  meter.record_activity(device);
  bool granted = bytes == 0 || meter.try_add(device, bytes);
  if (!granted) {
    recount(device);
    granted = meter.try_add(device, bytes);
  }
  if (!granted) {
    meter.record_denial(bytes);
    meter.report_refusal(device, bytes);
  }
  return {granted ? &meter : nullptr, device, bytes};
}

void Books::recount(Ordinal trimmed) {
  pools.recount(meter, trimmed);
  graphs.recount(meter, trimmed);
}

void Books::finish_release(Allocations& from, uint64_t address, const Allocations::Taken& taken,
                           bool freed) {
  const Allocation& allocation = taken.allocation;
  const Bytes restored = freed ? 0 : from.add(address, allocation, taken.shares_page);
  meter.add(allocation.device, static_cast<int64_t>(restored - taken.freed));
  if (freed && allocation.pool != nullptr) {
    Pools::drop_reference(*allocation.pool, meter);
  }
}

}  // namespace gpuseat::shim
