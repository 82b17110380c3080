#pragma once

#include <memory>

#include "ledger/ledger.hpp"

namespace gpuseat {

// Sleeps until a seat or ticket ends, at no cost meanwhile. The kernel has no way to wait for
// one of several locks, so each record gets a small thread, which lasts until the record ends.
class Watcher {
public:
  explicit Watcher(const Ledger& ledger);

  // Does nothing if there are no threads to be had: waiters also poll.
  void watch(const std::string& file_name);

  // True if a watched record has ended since the last call; false if `deadline` came first.
  bool wait_until(Moment deadline);

private:
  struct Shared;
  static void* wait_for_end(void* argument);

  const Ledger& m_ledger;
  std::shared_ptr<Shared> m_shared;
};

}  // namespace gpuseat
