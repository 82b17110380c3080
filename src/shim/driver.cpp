#include "shim/driver.hpp"

#include <dlfcn.h>

#include "shim/loader.hpp"

namespace gpuseat::shim {

__thread bool t_inside_driver __attribute__((tls_model("initial-exec")));

void* DriverSymbol::resolve(const char* name, bool bypass_wrappers) {
  // Never closed, so the addresses stay good. The runtime opens the driver with RTLD_LOCAL, where
  // RTLD_NEXT does not see it.
  static void* s_library;
  void* library = __atomic_load_n(&s_library, __ATOMIC_ACQUIRE);
  if (library == nullptr) {
    library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    __atomic_store_n(&s_library, library, __ATOMIC_RELEASE);
  }
  void* wrapper = find_next(name);
  void* drivers = library != nullptr ? real_dlsym()(library, name) : nullptr;
  dlerror();  // clears the error, so that the program does not see it
  if (wrapper == nullptr) {
    wrapper = drivers;
  }
  __atomic_store_n(&own, drivers, __ATOMIC_RELEASE);
  __atomic_store_n(&next, wrapper, __ATOMIC_RELEASE);
  return bypass_wrappers ? drivers : wrapper;
}

}  // namespace gpuseat::shim
