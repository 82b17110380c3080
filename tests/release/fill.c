// fill [stay]: starts itself again without LD_PRELOAD, takes GPU memory 64 MiB at a time
// until it is refused, and prints glibc's version and the count. With "stay", until input ends.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (getenv("FILL_RESTARTED") == NULL) {
    setenv("FILL_RESTARTED", "1", 1);
    unsetenv("LD_PRELOAD");
    execv(argv[0], argv);
    return 1;
  }
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == NULL) {
    puts(dlerror());
    return 1;
  }
  int (*init)(unsigned) = dlsym(driver, "cuInit");
  int (*retain)(void**, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
  int (*use)(void*) = dlsym(driver, "cuCtxSetCurrent");
  int (*allocate)(void**, size_t) = dlsym(driver, "cuMemAlloc_v2");
  void* handle = NULL;
  if (init(0) != 0 || retain(&handle, 0) != 0 || use(handle) != 0) {
    return 1;
  }
  int count = 0;
  while (allocate(&handle, (size_t)64 << 20) == 0) {
    ++count;
  }
  printf("%s %d\n", gnu_get_libc_version(), count);
  fflush(stdout);
  while (argc > 1 && getchar() != EOF) {
  }
  return 0;
}
