// The baseline for a launch: the least a program can do to ask NVML for the emptiest card and
// exec. It keeps no record, so two of them started together pick the same card.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct Memory {
  unsigned long long total, free, used;
};

int main(int argc, char** argv) {
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (argc < 2 || nvml == NULL) {
    return 1;
  }
  int (*init)(void) = dlsym(nvml, "nvmlInit_v2");
  int (*get_count)(unsigned*) = dlsym(nvml, "nvmlDeviceGetCount_v2");
  int (*get_handle)(unsigned, void**) = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
  int (*get_memory)(void*, struct Memory*) = dlsym(nvml, "nvmlDeviceGetMemoryInfo");

  unsigned count = 0;
  if (init() != 0 || get_count(&count) != 0) {
    return 1;
  }
  unsigned best = 0;
  unsigned long long most_free = 0;
  for (unsigned index = 0; index < count; ++index) {
    void* device = NULL;
    struct Memory memory;
    if (get_handle(index, &device) == 0 && get_memory(device, &memory) == 0 &&
        memory.free >= most_free) {
      most_free = memory.free;
      best = index;
    }
  }
  char mask[16];
  snprintf(mask, sizeof mask, "%u", best);
  setenv("CUDA_VISIBLE_DEVICES", mask, 1);
  execvp(argv[1], argv + 1);
  return 127;
}
