// cuGetProcAddress: a base name, a CUDA version and a flag select one of several symbols.
#include <span>
#include <string_view>

#include "driver/entry.hpp"

extern "C" __attribute__((visibility("hidden"))) const sim::driver::Entry __start_sim_entries[];
extern "C" __attribute__((visibility("hidden"))) const sim::driver::Entry __stop_sim_entries[];

namespace sim::driver {
namespace {

bool is_per_thread(const Entry& entry) {
  const std::string_view symbol = entry.symbol;
  return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds");
}

std::string_view base_name(const Entry& entry) {
  const std::string_view symbol = entry.symbol;
  return symbol.substr(0, symbol.find('_'));
}

int look_up(std::string_view name, int version, bool per_thread, void*& function) {
  const Entry* best = nullptr;
  bool named = false;
  for (const Entry& entry : std::span(__start_sim_entries, __stop_sim_entries)) {
    if (base_name(entry) != name) {
      continue;
    }
    named = true;
    if (entry.since <= version && (per_thread || !is_per_thread(entry)) &&
        (best == nullptr || std::pair(is_per_thread(entry), entry.since) >
                                std::pair(is_per_thread(*best), best->since))) {
      best = &entry;
    }
  }
  function = best == nullptr ? nullptr : reinterpret_cast<void*>(best->function);
  if (best != nullptr) {
    return CU_GET_PROC_ADDRESS_SUCCESS;
  }
  return named ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
}

}  // namespace

// This version succeeds even if it finds nothing; the first one fails then.
SIM_ENTRY(12000, cuGetProcAddress_v2,
          (const char* name, void** function, int version, uint64_t flags, int* status)) {
  if (name == nullptr || function == nullptr ||
      flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  give_if_asked(status, look_up(name, version, per_thread, *function));
  return CUDA_SUCCESS;
}

SIM_ENTRY(11030, cuGetProcAddress,
          (const char* name, void** function, int version, uint64_t flags)) {
  const CUresult result = cuGetProcAddress_v2(name, function, version, flags, nullptr);
  return result == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

}  // namespace sim::driver
