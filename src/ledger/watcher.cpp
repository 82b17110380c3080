#include "ledger/watcher.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <tuple>

#include "ledger/layout.hpp"

namespace gpuseat {

struct Watcher::Shared {
  struct Watch {
    std::shared_ptr<Shared> shared;
    std::string name;
    File file;
  };

  std::mutex mutex;
  std::condition_variable changed;
  std::set<std::string> watched;
  bool has_news = false;
};

Watcher::Watcher(const Ledger& ledger) : m_ledger(ledger), m_shared(std::make_shared<Shared>()) {}

void* Watcher::wait_for_end(void* argument) {
  const std::unique_ptr<Shared::Watch> watch(static_cast<Shared::Watch*>(argument));
  struct flock range = layout::byte_range(F_RDLCK, 0, 0);
  if (TEMP_FAILURE_RETRY(fcntl(watch->file.get(), F_OFD_SETLKW, &range)) == 0) {
    {
      const std::lock_guard lock(watch->shared->mutex);
      watch->shared->watched.erase(watch->name);
      watch->shared->has_news = true;
    }
    watch->shared->changed.notify_one();
  }
  return nullptr;
}

void Watcher::watch(const std::string& file_name) {
  constexpr size_t k_most_threads = 256;
  constexpr size_t k_stack_size = 128 << 10;

  const std::lock_guard lock(m_shared->mutex);
  if (m_shared->watched.size() >= k_most_threads || m_shared->watched.contains(file_name)) {
    return;
  }
  File file = m_ledger.open(file_name);
  if (!file) {
    m_shared->has_news |= errno == ENOENT;
    return;
  }
  std::unique_ptr<Shared::Watch> watch(new Shared::Watch{m_shared, file_name, std::move(file)});

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, k_stack_size);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  // Signals are the main thread's business.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  if (pthread_t thread; pthread_create(&thread, &attributes, wait_for_end, watch.get()) == 0) {
    std::ignore = watch.release();
    m_shared->watched.insert(file_name);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
}

bool Watcher::wait_until(Moment deadline) {
  std::unique_lock lock(m_shared->mutex);
  m_shared->changed.wait_for(lock, deadline - now(), [this] { return m_shared->has_news; });
  return std::exchange(m_shared->has_news, false);
}

}  // namespace gpuseat
