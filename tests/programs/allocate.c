// allocate WORD...: a CUDA program that does what its words say, in order. Memory is in MiB.
//   take N, takes N K: allocate N, or N for each of K samples; exit 1 with a message if refused
//   silent: from now on without the message      try N K: allocate, and go on if refused
//   card N: move to that GPU                     say TEXT, hang, exit N
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void* g_driver;
static int g_card = -1;

#define CALL(name, ...) ((int (*)())dlsym(g_driver, #name))(__VA_ARGS__)

static int use_card(int card) {
  void* context = NULL;
  g_card = card;
  g_driver = dlopen("libcuda.so.1", RTLD_NOW);
  return CALL(cuInit, 0) == 0 && CALL(cuDevicePrimaryCtxRetain, &context, card) == 0 &&
         CALL(cuCtxSetCurrent, context) == 0;
}

static int allocate(double mebibytes) {
  unsigned long long address = 0;
  return (g_card >= 0 || use_card(0)) &&
         CALL(cuMemAlloc_v2, &address, (size_t)(mebibytes * (1 << 20))) == 0;
}

int main(int argc, char** argv) {
  const char* complaint = "CUDA error: out of memory\n";
  for (char** word = argv + 1; word < argv + argc; ++word) {
    const char* verb = *word;
    int granted = 1;
    if (strcmp(verb, "take") == 0) {
      granted = allocate(strtod(*++word, NULL));
    } else if (strcmp(verb, "takes") == 0 || strcmp(verb, "try") == 0) {
      granted = allocate(strtod(word[1], NULL) * strtod(word[2], NULL)) || verb[1] == 'r';
      word += 2;
    } else if (strcmp(verb, "card") == 0) {
      granted = use_card((int)strtol(*++word, NULL, 10));
    } else if (strcmp(verb, "silent") == 0) {
      complaint = "";
    } else if (strcmp(verb, "say") == 0) {
      dprintf(STDOUT_FILENO, "%s\n", *++word);
    } else if (strcmp(verb, "hang") == 0) {
      pause();
    } else {
      return strcmp(verb, "exit") == 0 ? (int)strtol(word[1], NULL, 10) : 2;
    }
    if (!granted) {
      fputs(complaint, stderr);
      return 1;
    }
  }
  return 0;
}
