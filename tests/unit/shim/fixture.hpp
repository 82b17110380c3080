#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <vector>

#include "fake_driver.hpp"
#include "shim/process_tracker.hpp"

namespace gpuseat::shim::test {

using fake::k_mib;
using layout::UsageWords;

constexpr Status k_other_error = 999;

// The shape of a seat. A cap of 0 is a whole card.
struct SeatOptions {
  std::vector<Bytes> caps_mib;
  std::vector<Ordinal> cards = {0, 1};  // one for each cap
  uint32_t slots = 4;
  uint32_t flags = 0;
};

// A seat's file, in the ledger's real format. Tests read the counts from it, as `status` does.
class SeatFile {
public:
  explicit SeatFile(const SeatOptions& options);
  ~SeatFile();
  SeatFile(const SeatFile&) = delete;
  SeatFile& operator=(const SeatFile&) = delete;

  const layout::Header& header() const { return *m_header; }
  uint64_t word(size_t position) const;

  // The sum of all slots, those of dead processes too.
  Bytes use(size_t entry = 0) const;
  Bytes use_mib(size_t entry = 0) const { return use(entry) / k_mib; }
  Bytes peak_mib() const { return word(UsageWords{m_header->entry_count}.peak(0)) / k_mib; }

private:
  int m_file;
  layout::Header* m_header;
};

// Gives the wrappers a new tracker, as a new process has. The innermost seat comes first. Earlier
// trackers keep their slots, and so act as other live processes.
void become_process_in(std::initializer_list<const SeatFile*> seats);

Status start_context(Ordinal device = 0);

// A new driver, and a process in these seats with a context on card 0.
void start_job(std::initializer_list<const SeatFile*> seats);

// These return 0 if the call fails.
Address allocate_mib(Bytes mib);
Address allocate_pooled_mib(Bytes mib, Pool pool = nullptr);
PhysicalHandle create_physical_mib(Bytes mib, Ordinal device = 0);

Status add_node_mib(Graph graph, Bytes mib, Ordinal device = 0);
Pool new_pool(Ordinal device = 0);

// A job in a seat of 1000 MiB on card 0, of which its context takes 100.
class CappedJob : public testing::Test {
protected:
  CappedJob() { start_job({&seat}); }

  SeatFile seat{{.caps_mib = {1000}}};
};

}  // namespace gpuseat::shim::test
