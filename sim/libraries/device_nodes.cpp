// JAX uses CUDA only if /dev/nvidiactl exists, which it asks through stat.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "state/export.hpp"

namespace {

int stat_with_nodes(const char* path, void* status) {
  const long result = syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
  if (result != 0 && errno == ENOENT && std::strcmp(path, "/dev/nvidiactl") == 0) {
    return stat_with_nodes("/dev/null", status);
  }
  return static_cast<int>(result);
}

}  // namespace

SIM_EXPORT int stat64(const char* path, struct stat64* status) noexcept {
  return stat_with_nodes(path, status);
}

// What stat64 compiles to against glibc before 2.33, as in conda's Python.
SIM_EXPORT int __xstat64(int /*version*/, const char* path, struct stat64* status) {
  return stat_with_nodes(path, status);
}

// Otherwise a program built with AddressSanitizer refuses to start behind preloaded libraries.
SIM_EXPORT const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
