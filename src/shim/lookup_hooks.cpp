// The two ways to the driver besides linking: dlsym, and cuGetProcAddress. Both hand out the
// wrappers. Everything else, kernel launches above all, goes straight to the driver.
#include <dlfcn.h>

#include <cstring>
#include <string_view>

#include "shim/driver.hpp"
#include "shim/loader.hpp"
#include "shim/seat_locks.hpp"

namespace gpuseat::shim {
namespace {

// One row of GPUSEAT_CUDA_WRAPPED.
struct Wrapped {
  const char* symbol;
  const char* name;
  int since;
  void* wrapper;
  DriverSymbol* real;

  bool is_per_thread() const { return std::string_view(symbol).ends_with("_ptsz"); }
  bool wraps(const void* function) const {
    return function == real->get(symbol, true) || function == real->get(symbol, false);
  }
};

// Code in place of a table, whose pointers every process would have to relocate at its start.
template <typename Visit>
void for_each_wrapped(Visit visit) {
#define GPUSEAT_VISIT(symbol, name, since, ...) \
  visit(Wrapped{#symbol, #name, since, reinterpret_cast<void*>(symbol), &driver::g_##symbol});
  GPUSEAT_CUDA_WRAPPED(GPUSEAT_VISIT)
}

void* dlsym_in_library(void* handle, const char* name) {
  void* found = real_dlsym()(handle, name);
  for_each_wrapped([&](const Wrapped& row) __attribute__((noinline)) {
    if (found != nullptr && std::strcmp(row.symbol, name) == 0 && row.wraps(found)) {
      found = row.wrapper;
    }
  });
  return found;
}

void substitute(const char* name, void** function, int version, uint64_t flags) {
  if (function == nullptr || *function == nullptr || joined_seats().empty()) {
    return;
  }
  const bool per_thread = (flags & k_lookup_per_thread_stream) != 0;
  Wrapped same_address{};
  Wrapped same_version{};
  for_each_wrapped([&](const Wrapped& row) __attribute__((noinline)) {
    if (std::strcmp(row.name, name) != 0) {
      return;
    }
    if (row.since <= version && (per_thread || !row.is_per_thread()) &&
        row.real->get(row.symbol, true) != nullptr) {
      same_version = row;
    }
    if (row.wraps(*function)) {
      same_address = row;
    }
  });
  // A later release may give a name a new signature, so there only the address can be trusted.
  if (same_version.wrapper != nullptr &&
      (same_version.wraps(*function) ||
       (same_address.wrapper == nullptr && version <= k_newest_known_version))) {
    *function = same_version.wrapper;
  } else if (same_address.wrapper != nullptr) {
    *function = same_address.wrapper;
  }
}

}  // namespace

// The function that is to answer a dlsym call. The default scope finds the wrappers by itself.
extern "C" __attribute__((used)) Dlsym gpuseat_choose_dlsym(void* handle, const char* name) {
  const bool is_cuda =
      name != nullptr && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
  if (is_cuda && handle != RTLD_NEXT && handle != RTLD_DEFAULT) {
    return dlsym_in_library;
  }
  return real_dlsym();
}

// dlsym learns its caller from the return address, so the wrapper has to jump, not call.
#if defined(__x86_64__)
#define GPUSEAT_DLSYM_BODY       \
  "endbr64\n"                    \
  "push %rdi\n"                  \
  "push %rsi\n"                  \
  "push %rax\n"                  \
  ".cfi_adjust_cfa_offset 24\n"  \
  "call gpuseat_choose_dlsym\n"  \
  "pop %rsi\n"                   \
  "pop %rsi\n"                   \
  "pop %rdi\n"                   \
  ".cfi_adjust_cfa_offset -24\n" \
  "jmp *%rax\n"
#else
#define GPUSEAT_DLSYM_BODY     \
  "hint 34\n" /* bti c */      \
  "stp x29, x30, [sp, -32]!\n" \
  "stp x0, x1, [sp, 16]\n"     \
  "bl gpuseat_choose_dlsym\n"  \
  "mov x16, x0\n"              \
  "ldp x0, x1, [sp, 16]\n"     \
  "ldp x29, x30, [sp], 32\n"   \
  "br x16\n"
#endif
asm(".pushsection .text\n"
    ".balign 16\n"
    ".globl dlsym\n"
    ".type dlsym, %function\n"
    "dlsym:\n"
    ".cfi_startproc\n" GPUSEAT_DLSYM_BODY
    ".cfi_endproc\n"
    ".size dlsym, . - dlsym\n"
    ".popsection\n");

Status cuGetProcAddress(const char* name, void** function, int version, uint64_t flags) {
  const Status status = driver::cuGetProcAddress(name, function, version, flags);
  if (status == k_success) {
    substitute(name, function, version, flags);
  }
  return status;
}

Status cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags,
                           int* outcome) {
  const Status status = driver::cuGetProcAddress_v2(name, function, version, flags, outcome);
  if (status == k_success) {
    substitute(name, function, version, flags);
  }
  return status;
}

}  // namespace gpuseat::shim
