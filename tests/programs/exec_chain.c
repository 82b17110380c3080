// exec_chain WAY LINKS: waits for its input to end, then replaces itself LINKS times in the given
// way, closing every descriptor first. The last link prints "end".
#define _GNU_SOURCE
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  while (getchar() != EOF) {
  }
  const long links = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
  if (links == 0) {
    puts("end");
    return 0;
  }
  const char* way = argv[1];
  char rest[24];
  snprintf(rest, sizeof rest, "%ld", links - 1);
  argv[2] = rest;

  if (strcmp(way, "posix_spawn") == 0) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    _exit(posix_spawn(NULL, argv[0], &actions, NULL, argv, environ));
  }
  if (strcmp(way, "fork") == 0 && fork() != 0) {
    _exit(0);
  }
  closefrom(3);
  if (strcmp(way, "execl") == 0) {
    execl(argv[0], argv[0], way, rest, NULL);
  } else if (strcmp(way, "execle") == 0) {
    execle(argv[0], argv[0], way, rest, NULL, environ);
  } else if (strcmp(way, "execvp") == 0) {
    execvp(argv[0], argv);
  } else {
    execve(argv[0], argv, environ);
  }
  return 1;
}
