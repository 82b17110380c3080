// Prints the time at its start, and again when its input ends, just before it exits.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static void stamp(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  printf("%lld\n", time.tv_sec * 1000000000LL + time.tv_nsec);
  fflush(stdout);
}

int main(void) {
  stamp();
  while (getchar() != EOF) {
  }
  stamp();
  return 0;
}
