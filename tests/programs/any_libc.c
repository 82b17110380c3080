// any_libc [child]: uses what the shim wraps, and prints whether its process holds a seat.
// Without an argument it starts a child with an empty environment, then stays until input ends.
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WITH_DLSYM
#include <dlfcn.h>
#endif

static void report(const char* who) {
  char line[4096];
  int is_seated = 0;
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps) != NULL) {
    is_seated |= strstr(line, "/seat-") != NULL;
  }
  fclose(maps);
  printf("%s %s\n", who, is_seated ? "seated" : "unseated");
  fflush(stdout);
}

int main(int argc, char** argv) {
  if (argc > 1) {
    report(argv[1]);
    return 0;
  }
#ifdef WITH_DLSYM
  void* library = dlopen("libm.so.6", RTLD_NOW);
  if (dlsym(library, "cos") == NULL || dlsym(library, "cuNoSuchCall") != NULL) {
    return 1;
  }
#endif
  char* forked[] = {argv[0], "forked", NULL};
  char* spawned[] = {argv[0], "spawned", NULL};
  char* no_variables[] = {NULL};
  pid_t child = fork();
  if (child == 0) {
    execve(argv[0], forked, no_variables);
    _exit(1);
  }
  wait(NULL);
  posix_spawn(&child, argv[0], NULL, NULL, spawned, no_variables);
  wait(NULL);
  report("parent");
  while (getchar() != EOF) {
  }
  return 0;
}
