#pragma once

// Reading NVML's lists of processes. The shim includes this file, so it needs only libc.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "abi/nvml_api.hpp"

namespace gpuseat::nvml {

// Drivers do not all keep to the size of entry that a call's version promises: 535.43 to 535.98
// fill 32 bytes where _v3 has 24. Every entry starts as a ProcessV1.
constexpr size_t k_longest_process_entry = 32;

inline ProcessV1 process_at(const char* entries, size_t position, size_t entry_size) {
  ProcessV1 process{};
  std::memcpy(&process, entries + position * entry_size, sizeof process);
  return process;
}

// The size by which each entry has a pid and nothing follows the last. The buffer was zeroed.
inline size_t find_entry_size(const char* entries, size_t count, size_t promised) {
  for (const size_t size : {promised, k_longest_process_entry, sizeof(ProcessV1)}) {
    bool fits = std::all_of(entries + count * size, entries + count * k_longest_process_entry,
                            [](char byte) { return byte == 0; });
    for (size_t position = 0; position < count; ++position) {
      fits &= process_at(entries, position, size).pid != 0;
    }
    if (fits) {
      return size;
    }
  }
  return promised;
}

// Calls `visit(ProcessV1)` for each process that `list(&count, entries)` gives.
template <typename Entry, typename List, typename Visit>
Status for_each_process(List list, Visit visit) {
  constexpr unsigned k_slack = 32;  // processes may start between two calls
  unsigned count = 0;
  Status status = k_insufficient_size;
  for (int attempt = 0; attempt < 4 && status == k_insufficient_size; ++attempt) {
    const unsigned room = count += k_slack;
    auto* entries = static_cast<char*>(std::calloc(room, k_longest_process_entry));
    if (entries == nullptr) {
      break;
    }
    status = list(&count, reinterpret_cast<Entry*>(entries));
    const size_t found = status == k_success ? std::min(count, room) : 0;
    const size_t entry_size = find_entry_size(entries, found, sizeof(Entry));
    for (size_t position = 0; position < found; ++position) {
      visit(process_at(entries, position, entry_size));
    }
    std::free(entries);
  }
  return status;
}

}  // namespace gpuseat::nvml
