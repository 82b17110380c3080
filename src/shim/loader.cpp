#include "shim/loader.hpp"

#include <dlfcn.h>

namespace gpuseat::shim {

Dlsym real_dlsym() {
  // The first version on each architecture, which every later glibc keeps.
#if defined(__x86_64__)
  constexpr const char* k_version = "GLIBC_2.2.5";
#elif defined(__aarch64__)
  constexpr const char* k_version = "GLIBC_2.17";
#else
#error "the shim supports x86-64 and AArch64"
#endif
  static Dlsym s_dlsym;
  Dlsym found = __atomic_load_n(&s_dlsym, __ATOMIC_RELAXED);
  if (found == nullptr) {
    const auto glibcs = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", k_version));
    // Another preloaded library may wrap it too.
    found = reinterpret_cast<Dlsym>(glibcs(RTLD_NEXT, "dlsym"));
    __atomic_store_n(&s_dlsym, found, __ATOMIC_RELAXED);
  }
  return found;
}

void* find_next(const char* name) {
  // RTLD_NEXT goes by the return address, so this must not become a tail call.
  void* volatile found = real_dlsym()(RTLD_NEXT, name);
  return found;
}

}  // namespace gpuseat::shim
