// Eight threads allocate and free at random against the cap, while the main one forks. Prints how
// often they were refused, and the free MiB before and after.
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { k_threads = 8, k_live = 32, k_steps = 3000 };

static CUcontext g_context;
static int g_refusals;

static void* churn(void* argument) {
  unsigned seed = (unsigned)(size_t)argument;
  CUdeviceptr live[k_live] = {0};
  cuCtxSetCurrent(g_context);
  for (int step = 0; step < k_steps + k_live; ++step) {
    CUdeviceptr* address = &live[step < k_steps ? rand_r(&seed) % k_live : step - k_steps];
    if (*address != 0 && cuMemFree(*address) != CUDA_SUCCESS) {
      abort();
    }
    *address = 0;
    const size_t bytes = (size_t)256 << rand_r(&seed) % 20;
    if (step < k_steps && (step % 3 != 0 ? cuMemAlloc(address, bytes)
                                         : cuMemAllocAsync(address, bytes, NULL)) != CUDA_SUCCESS) {
      *address = 0;
      __atomic_fetch_add(&g_refusals, 1, __ATOMIC_RELAXED);
    }
  }
  return NULL;
}

static size_t free_mib(void) {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  cuCtxSynchronize();
  cuMemGetInfo(&free_bytes, &total_bytes);
  return free_bytes >> 20;
}

int main(void) {
  cuInit(0);
  cuDevicePrimaryCtxRetain(&g_context, 0);
  cuCtxSetCurrent(g_context);
  const size_t before = free_mib();
  pthread_t threads[k_threads];
  for (size_t i = 0; i < k_threads; ++i) {
    pthread_create(&threads[i], NULL, churn, (void*)i);
  }
  for (int i = 0; i < 30; ++i) {
    if (fork() == 0) {
      // The driver refuses a forked child. The shim must not hang before it can.
      CUdeviceptr address = 0;
      _exit(cuMemAlloc(&address, 4096) == CUDA_SUCCESS || cuMemFree(4096) == CUDA_SUCCESS);
    }
    int status = 0;
    if (wait(&status) < 0 || status != 0) {
      return 1;
    }
  }
  for (int i = 0; i < k_threads; ++i) {
    pthread_join(threads[i], NULL);
  }
  printf("%d %zu %zu\n", g_refusals, before, free_mib());
  return 0;
}
