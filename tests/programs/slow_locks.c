// Makes a process dawdle at the worst moments of a claim, as a loaded machine might: with
// DAWDLE=publish before it first takes a lock, with DAWDLE=look after it first finds none.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void dawdle_once(char when, useconds_t microseconds) {
  static int s_done;
  const char* dawdle = getenv("DAWDLE");
  if (!s_done && dawdle != NULL && dawdle[0] == when) {
    s_done = 1;
    usleep(microseconds);
  }
}

int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  struct flock* lock = va_arg(rest, struct flock*);
  va_end(rest);
  if (command == F_OFD_SETLK) {
    dawdle_once('p', 400000);
  }
  const int result = (int)syscall(SYS_fcntl, file, command, lock);
  if (command == F_OFD_GETLK && lock->l_type == F_UNLCK) {
    dawdle_once('l', 800000);
  }
  return result;
}
