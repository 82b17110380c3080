#include "state/accounts.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

namespace sim {
namespace {

int64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

uint32_t heartbeat_ms() {
  return (state().machine.release_delay_ms + 1) / 2;
}

// A process is alive while it locks the byte numbered as its account.
flock lock_of(const Account& account) {
  flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_start = &account - state().accounts;
  lock.l_len = 1;
  return lock;
}

bool is_locked(const Account& account) {
  const int file = reopen_state();
  if (file < 0) {
    return true;
  }
  flock lock = lock_of(account);
  const bool locked = fcntl(file, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
  close(file);
  return locked;
}

// A mapping holds the lock rather than a descriptor, which a child would inherit.
bool lock_for_life(const Account& account) {
  const int file = reopen_state();
  if (file < 0) {
    return false;
  }
  flock lock = lock_of(account);
  void* pin = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file, 0);
  const bool locked = pin != MAP_FAILED && madvise(pin, 1, MADV_DONTFORK) == 0 &&
                      fcntl(file, F_OFD_SETLK, &lock) == 0;
  close(file);
  return locked;
}

// The lock tells that a process died, but not when; the last heartbeat does.
void* beat(void* account) {
  while (true) {
    sleep_ms(heartbeat_ms());
    static_cast<Account*>(account)->seen_ns = now_ns();
  }
}

void start_heartbeat(Account& account) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, beat, &account) == 0) {
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void raise_to(std::atomic<uint64_t>& peak, uint64_t value) {
  uint64_t seen = peak;
  while (seen < value && !peak.compare_exchange_weak(seen, value)) {
  }
}

Account* g_own_accounts[k_max_devices];

}  // namespace

bool is_open(Account& account) {
  if (account.phase != Phase::open) {
    return false;
  }
  if (&account == g_own_accounts[account.device]) {
    return true;
  }
  const int64_t now = now_ns();
  const int64_t grace_ms = int64_t{state().machine.release_delay_ms} + heartbeat_ms();
  const int64_t age_ns = now - account.seen_ns;
  if (age_ns > -1'000'000'000 && age_ns < grace_ms * 1'000'000) {  // Far ahead: an earlier boot.
    return true;
  }
  if (is_locked(account)) {
    account.seen_ns = now;
    return true;
  }
  account.phase = Phase::ended;
  return false;
}

uint64_t used_bytes(int device) {
  uint64_t sum = state().machine.devices[device].outside_bytes;
  for_each_open_account(device, [&](const Account& account) { sum += account.used_bytes; });
  return sum;
}

uint64_t free_bytes(int device) {
  const uint64_t capacity = state().machine.devices[device].capacity_bytes();
  return capacity - std::min(capacity, used_bytes(device));
}

Account* open_account(int device) {
  if (g_own_accounts[device] != nullptr) {
    return g_own_accounts[device];
  }
  const uint32_t index = state().account_count++;
  if (index >= k_max_accounts || !lock_for_life(state().accounts[index])) {
    return nullptr;
  }
  Account& account = state().accounts[index];
  account.pid = getpid();
  account.device = device;
  account.seen_ns = now_ns();
  account.phase = Phase::open;
  if (heartbeat_ms() != 0) {
    start_heartbeat(account);
  }
  pthread_atfork(nullptr, nullptr, [] { std::fill_n(g_own_accounts, k_max_devices, nullptr); });
  return g_own_accounts[device] = &account;
}

bool charge(Account& account, uint64_t bytes) {
  // Looking first keeps a hopeless request from making a neighbour's fail.
  if (bytes > free_bytes(account.device)) {
    return false;
  }
  const uint64_t own = account.used_bytes += bytes;
  const uint64_t all = used_bytes(account.device);
  if (all > state().machine.devices[account.device].capacity_bytes()) {
    refund(account, bytes);
    return false;
  }
  raise_to(account.peak_bytes, own);
  raise_to(state().peak_bytes[account.device], all);
  return true;
}

void refund(Account& account, uint64_t bytes) {
  account.used_bytes -= bytes;
}

}  // namespace sim
