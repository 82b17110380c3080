#pragma once

#include "util/cpus.hpp"

// How the host's cores are divided among seats, and a seat's among its ranks. All of it is pure.
namespace gpuseat {

// What --tune gives a job. It is handed down as text to the job's ranks and nested jobs.
struct CoreShare {
  unsigned threads = 1;
  double cores_per_gpu = 0;
  std::vector<Cpus> near;  // for each of its GPUs; none where it is not to be bound
  std::string rank;        // the one that it has been divided for already, if any

  friend bool operator==(const CoreShare&, const CoreShare&) = default;
};

std::string format_core_share(const CoreShare& share);
std::optional<CoreShare> parse_core_share(std::string_view text);

// A seat's part of one card.
struct CardUse {
  Cpus near;
  double fraction = 1;
};

// For each of `own`, the CPUs of `usable` near it. None if the seats there, with `others`, need
// more cores than it has: bound to them, a job would wait while the other socket is idle.
std::vector<Cpus> uncrowded_cpus(const std::vector<CardUse>& own,
                                 const std::vector<CardUse>& others, double cores_per_gpu,
                                 const Cpus& usable, const Cores& cores);

// A process's number of threads, and the CPUs that it runs on.
struct Binding {
  unsigned threads = 1;
  Cpus cpus;  // never more than were allowed

  friend bool operator==(const Binding&, const Binding&) = default;
};

Binding bind_job(const CoreShare& share, const Cpus& allowed, const Cores& cores);

// A rank whose `allowed` is narrower than `launchers` has been bound, and is not divided again.
Binding bind_rank(const CoreShare& share, unsigned index, unsigned count, const Cpus& allowed,
                  const Cpus& launchers, const Cores& cores);

}  // namespace gpuseat
