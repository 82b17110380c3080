// Starts NVML and does nothing else. Its time, less that of the same program given an argument,
// is what the library costs every client.
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char** argv) {
  (void)argv;
  if (argc > 1) {
    return 0;
  }
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  int (*init)(void) = nvml != NULL ? dlsym(nvml, "nvmlInit_v2") : NULL;
  return init != NULL ? init() : 1;
}
