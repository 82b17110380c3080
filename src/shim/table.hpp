#pragma once

#include <pthread.h>

#include <cstdint>
#include <cstdlib>

// The shim may not bring libstdc++ into a job, so it has a mutex and a hash table of its own.
namespace gpuseat::shim {

// A mutex, which Lock and TryLock take.
class Mutex {
  friend class Lock;
  friend class TryLock;
  pthread_mutex_t m_mutex = PTHREAD_MUTEX_INITIALIZER;
};

// Keeps a mutex locked while it lives.
class Lock {
public:
  explicit Lock(Mutex& mutex) : m_mutex(mutex.m_mutex) { pthread_mutex_lock(&m_mutex); }
  ~Lock() { pthread_mutex_unlock(&m_mutex); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

private:
  pthread_mutex_t& m_mutex;
};

// As Lock, but takes the mutex only if it is free.
class TryLock {
public:
  explicit TryLock(Mutex& mutex)
      : m_mutex(mutex.m_mutex), m_is_locked(pthread_mutex_trylock(&m_mutex) == 0) {}
  ~TryLock() {
    if (m_is_locked) {
      pthread_mutex_unlock(&m_mutex);
    }
  }
  TryLock(const TryLock&) = delete;
  TryLock& operator=(const TryLock&) = delete;

  explicit operator bool() const { return m_is_locked; }

private:
  pthread_mutex_t& m_mutex;
  bool m_is_locked;
};

inline uint64_t key_of(const void* handle) {
  return reinterpret_cast<uintptr_t>(handle);
}

// A hash table from non-zero keys to plain values, with linear probing. Adding or erasing moves
// other values.
template <typename Value>
class Table {
public:
  Value* find(uint64_t key) {
    if (m_count == 0 || key == 0) {
      return nullptr;
    }
    Cell& cell = m_cells[position_of(key)];
    return cell.key == key ? &cell.value : nullptr;
  }

  // The key's value, zeroed if it is new. Null if the host is out of memory.
  Value* add(uint64_t key) {
    if (key == 0 || (2 * (m_count + 1) > m_size && !grow())) {
      return nullptr;
    }
    Cell& cell = m_cells[position_of(key)];
    if (cell.key == 0) {
      cell = {key, {}};
      ++m_count;
    }
    return &cell.value;
  }

  void erase(uint64_t key) {
    if (find(key) != nullptr) {
      erase_at(position_of(key));
    }
  }

  // Calls `visit(key, value)` at least once for each entry, and erases those it returns true for.
  template <typename Visit>
  void erase_if(Visit visit) {
    for (size_t i = 0; i < m_size; ++i) {
      while (m_cells[i].key != 0 && visit(m_cells[i].key, m_cells[i].value)) {
        erase_at(i);
      }
    }
  }

  template <typename Visit>
  void for_each(Visit visit) {
    erase_if([&](uint64_t key, Value& value) {
      visit(key, value);
      return false;
    });
  }

private:
  struct Cell {
    uint64_t key;
    Value value;
  };

  size_t home_of(uint64_t key) const {
    // Addresses are aligned, so the low bits must come from the product's high ones.
    const uint64_t mixed = key * 0x9e3779b97f4a7c15;
    return mixed >> (__builtin_clzll(m_size) + 1);
  }

  size_t position_of(uint64_t key) const {
    size_t i = home_of(key);
    while (m_cells[i].key != 0 && m_cells[i].key != key) {
      i = (i + 1) & (m_size - 1);
    }
    return i;
  }

  // Closes the gap, so that lookups never slow down with age.
  void erase_at(size_t gap) {
    const size_t mask = m_size - 1;
    for (size_t i = (gap + 1) & mask; m_cells[i].key != 0; i = (i + 1) & mask) {
      if (((i - home_of(m_cells[i].key)) & mask) >= ((i - gap) & mask)) {
        m_cells[gap] = m_cells[i];
        gap = i;
      }
    }
    m_cells[gap].key = 0;
    --m_count;
  }

  bool grow() {
    Table larger;
    larger.m_size = m_size == 0 ? 16 : 2 * m_size;
    larger.m_count = m_count;
    larger.m_cells = static_cast<Cell*>(std::calloc(larger.m_size, sizeof(Cell)));
    if (larger.m_cells == nullptr) {
      return false;
    }
    for_each([&](uint64_t key, Value& value) {
      larger.m_cells[larger.position_of(key)] = {key, value};
    });
    std::free(m_cells);
    *this = larger;
    return true;
  }

  Cell* m_cells = nullptr;  // never freed: threads may still allocate while the process exits
  size_t m_size = 0;
  size_t m_count = 0;
};

}  // namespace gpuseat::shim
