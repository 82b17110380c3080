#include "shim/loader.hpp"

#include <dlfcn.h>

#include "shim/loaded_objects.hpp"

#pragma weak dlvsym

// Only musl has this. Its glibc compatibility layer has a dlvsym, but one that calls dlsym.
extern "C" __attribute__((weak)) void* _dl_debug_addr;  // NOLINT(bugprone-reserved-identifier)

namespace gpuseat::shim {
namespace {

Dlsym find_dlsym() {
  // The first version on each architecture, which every later glibc keeps.
#if defined(__x86_64__)
  constexpr const char* k_version = "GLIBC_2.2.5";
#elif defined(__aarch64__)
  constexpr const char* k_version = "GLIBC_2.17";
#else
#error "the shim supports x86-64 and AArch64"
#endif
  if (&_dl_debug_addr != nullptr || dlvsym == nullptr) {
    return reinterpret_cast<Dlsym>(find_in_later_objects("dlsym"));
  }
  const auto glibcs = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", k_version));
  // Another preloaded library may wrap it too. See find_next for the volatile.
  void* volatile found = glibcs(RTLD_NEXT, "dlsym");
  return reinterpret_cast<Dlsym>(found);
}

}  // namespace

Dlsym real_dlsym() {
  static Dlsym s_dlsym;
  Dlsym found = __atomic_load_n(&s_dlsym, __ATOMIC_RELAXED);
  if (found == nullptr) {
    found = find_dlsym();
    __atomic_store_n(&s_dlsym, found, __ATOMIC_RELAXED);
  }
  return found;
}

void* find_next(const char* name) {
  const Dlsym look_up = real_dlsym();
  if (look_up == nullptr) {
    return find_in_later_objects(name);
  }
  // RTLD_NEXT goes by the return address, so this must not become a tail call.
  void* volatile found = look_up(RTLD_NEXT, name);
  return found;
}

}  // namespace gpuseat::shim
