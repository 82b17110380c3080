// occupy MILLISECONDS: prints its mask, then the time every millisecond. Whatever kills it, its
// output shows a span during which it was certainly running.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts(getenv("CUDA_VISIBLE_DEVICES"));
  for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left >= 0; --left) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    printf("%lld\n", time.tv_sec * 1000000000LL + time.tv_nsec);
    usleep(1000);
  }
  return 0;
}
