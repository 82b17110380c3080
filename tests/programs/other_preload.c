// Another tool's preloaded library. It reports each cuMemAlloc, and reaches the driver as
// ROUTE says: past itself with RTLD_NEXT, or by the driver's handle, which leads back to the shim.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int cuMemAlloc_v2(unsigned long long* address, size_t bytes) {
  const char* route = getenv("ROUTE");
  void* where = route != NULL && route[0] == 'n' ? RTLD_NEXT : dlopen("libcuda.so.1", RTLD_NOW);
  int (*allocate)(unsigned long long*, size_t) = dlsym(where, "cuMemAlloc_v2");
  fputs("seen\n", stderr);
  return allocate(address, bytes);
}
