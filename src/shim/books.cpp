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

void Books::record_activity(Ordinal device) {
  if (meter.record_activity(device)) {
    overhead.measure_growth_if_old(device);
  }
}

bool Books::try_add(Ordinal device, Bytes bytes) {
  if (!meter.try_add(device, bytes)) {
    return false;
  }
  if (!overhead.is_due(device)) {
    return true;
  }
  // Counted before they are on the card, the bytes would hide as much growth.
  meter.add(device, -static_cast<int64_t>(bytes));
  overhead.measure_growth(device, Overhead::Direction::up, bytes);
  return meter.try_add(device, bytes);
}

Reservation Books::reserve(Ordinal device, Bytes bytes) {
  record_activity(device);
  bool granted = bytes == 0 || try_add(device, bytes);
  if (!granted) {
    recount(device);
    overhead.measure_growth(device, Overhead::Direction::up_or_down, bytes);
    granted = meter.try_add(device, bytes);
  }
  if (!granted) {
    meter.record_failure(bytes);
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
  if (allocation.pool != nullptr) {
    if (freed) {
      allocation.pool->end_allocation(allocation.bytes, meter);
    } else {
      allocation.pool->record_free(-static_cast<int64_t>(allocation.bytes));
      from.add(address, allocation, false);
    }
    return;
  }
  const Bytes restored = freed ? 0 : from.add(address, allocation, taken.shares_page);
  meter.add(allocation.device, static_cast<int64_t>(restored - taken.freed));
}

}  // namespace gpuseat::shim
