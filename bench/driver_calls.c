// driver_calls plain|pooled BYTES THREADS LIVE: prints the nanoseconds that an allocate-and-free
// pair takes while LIVE other allocations exist: the elapsed time over all threads' pairs.
// driver_calls launch: prints the library that a kernel launch goes to.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef unsigned long long Address;
enum { k_pairs = 400000, k_most_threads = 64 };

static int (*g_look_up)(const char*, void**, int, unsigned long long);
static int (*g_set_context)(void*);
static int (*g_allocate)(Address*, size_t);
static int (*g_free)(Address);
static int (*g_allocate_pooled)(Address*, size_t, void*);
static int (*g_free_pooled)(Address, void*);
static void* g_context;
static size_t g_bytes;
static long g_threads;
static int g_pooled;

static void* find(const char* name) {
  void* function = NULL;
  g_look_up(name, &function, 12000, 0);
  return function;
}

static Address allocate(size_t bytes) {
  Address address = 0;
  if ((g_pooled ? g_allocate_pooled(&address, bytes, NULL) : g_allocate(&address, bytes)) != 0) {
    abort();
  }
  return address;
}

static void* allocate_and_free(void* unused) {
  g_set_context(g_context);
  for (long i = 0; i < k_pairs / g_threads; ++i) {
    const Address address = allocate(g_bytes);
    g_pooled ? g_free_pooled(address, NULL) : g_free(address);
  }
  return unused;
}

static double seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
  g_look_up = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress");
  if (argc != 5) {
    Dl_info place;
    dladdr(find("cuLaunchKernel"), &place);
    puts(place.dli_fname);
    return 0;
  }
  g_pooled = strcmp(argv[1], "pooled") == 0;
  g_bytes = strtoul(argv[2], NULL, 10);
  g_threads = strtol(argv[3], NULL, 10) % k_most_threads;
  g_set_context = find("cuCtxSetCurrent");
  g_allocate = find("cuMemAlloc");
  g_free = find("cuMemFree");
  g_allocate_pooled = find("cuMemAllocAsync");
  g_free_pooled = find("cuMemFreeAsync");
  ((int (*)(unsigned))find("cuInit"))(0);
  ((int (*)(void**, int))find("cuDevicePrimaryCtxRetain"))(&g_context, 0);
  g_set_context(g_context);
  for (long live = strtol(argv[4], NULL, 10); live > 0; --live) {
    allocate(512);
  }

  pthread_t threads[k_most_threads];
  const double start = seconds();
  for (long i = 0; i < g_threads; ++i) {
    pthread_create(&threads[i], NULL, allocate_and_free, NULL);
  }
  for (long i = 0; i < g_threads; ++i) {
    pthread_join(threads[i], NULL);
  }
  printf("%.1f\n", (seconds() - start) * 1e9 / k_pairs);
  return 0;
}
