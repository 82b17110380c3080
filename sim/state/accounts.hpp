// Memory accounting between processes. A device's use is the sum of its open accounts, and each
// process writes only its own, so there is no lock to hold and no total to leave half-updated.
#pragma once

#include <algorithm>

#include "state/shared.hpp"

namespace sim {

// Whether the account still counts: its process lives, or died less than the release delay ago.
bool is_open(Account& account);

template <typename Visit>
void for_each_open_account(int device, Visit visit) {
  State& shared = state();
  const uint32_t count = std::min(shared.account_count.load(), k_max_accounts);
  for (uint32_t i = shared.first_open_account; i < count; ++i) {
    Account& account = shared.accounts[i];
    if (account.phase == Phase::ended) {
      uint32_t expected = i;
      if (shared.first_open_account == i) {
        shared.first_open_account.compare_exchange_strong(expected, i + 1);
      }
    } else if (account.phase == Phase::open && account.device == device && is_open(account)) {
      visit(account);
    }
  }
}

// Without the driver's reserve.
uint64_t used_bytes(int device);
uint64_t free_bytes(int device);

// An account that ends with this process, or at its exec. Null if none is left.
Account* open_account(int device);
// False if the device has no room.
bool charge(Account& account, uint64_t bytes);
void refund(Account& account, uint64_t bytes);

}  // namespace sim
