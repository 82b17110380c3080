// Between an exec and the shim's start in the new program, only a descriptor keeps the seat locked.
// Launchers close all descriptors first, so a worker whose parent ends at that moment would lose
// its seat. These wrappers put the descriptor back, and the variables that lead to the seat.
#include "shim/exec_hooks.hpp"

#include <alloca.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <tuple>

#include "shim/child_environment.hpp"
#include "shim/export.hpp"
#include "shim/handoff.hpp"
#include "shim/loader.hpp"
#include "shim/seat_locks.hpp"

namespace gpuseat::shim {
namespace {

using Arguments = char* const*;
using Exec = int(const char*, Arguments, Arguments);
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                  Arguments, Arguments);

template <typename Signature>
Signature* next_function(Signature*& cache, const char* name) {
  Signature* function = __atomic_load_n(&cache, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = reinterpret_cast<Signature*>(find_next(name));
    __atomic_store_n(&cache, function, __ATOMIC_RELAXED);
  }
  return function;
}

Exec* g_execve;
Exec* g_execvpe;

void report_lost_cap() {
  constexpr char k_notice[] =
      "gpuseat: the memory is reserved, but the cap is not enforced: the job starts a program "
      "where gpuseat's files cannot be opened, as under another root directory or user\n";
  if (layout::entry_of(*joined_seats()[0], 0).bytes != 0 &&
      mark_seats(layout::Mark::shim_out_of_reach)) {
    std::ignore = write(STDERR_FILENO, k_notice, sizeof k_notice - 1);
  }
}

// Calls `start` with the program, arguments and environment that the child should have.
template <typename Start>
int start_child(Handoff::Call call, bool searches, Arguments environment, Start start) {
  const ChildEnvironment child(environment);
  if (child.leaves_seat()) {
    close_seats_on_exec();
  } else {
    pass_seats_on();
    if (child.is_out_of_reach()) {
      report_lost_cap();
    }
    const Handoff handoff(call, searches);
    call = handoff.build(alloca(handoff.space_needed() + 1));
  }
  return start(call.path, call.arguments, child.build(alloca(child.space_needed() + 1)));
}

int exec_path(const char* path, Arguments arguments, Arguments environment) {
  return start_child({path, arguments}, false, environment, next_function(g_execve, "execve"));
}

int exec_searching(const char* file, Arguments arguments, Arguments environment) {
  return start_child({file, arguments}, true, environment, next_function(g_execvpe, "execvpe"));
}

int exec_list(Exec* exec, const char* path, const char* first, va_list rest, bool has_environment) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(counting, const char*)) {
    ++count;
  }
  va_end(counting);
  auto** arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t i = 1; i < count; ++i) {
    arguments[i] = va_arg(rest, char*);
  }
  return exec(path, arguments, has_environment ? va_arg(rest, Arguments) : environ);
}

}  // namespace

void resolve_exec_functions() {
  next_function(g_execve, "execve");
  next_function(g_execvpe, "execvpe");
}

GPUSEAT_EXPORT int execve(const char* path, Arguments arguments, Arguments environment) noexcept {
  return exec_path(path, arguments, environment);
}

GPUSEAT_EXPORT int execv(const char* path, Arguments arguments) noexcept {
  return exec_path(path, arguments, environ);
}

GPUSEAT_EXPORT int execvpe(const char* file, Arguments arguments, Arguments environment) noexcept {
  return exec_searching(file, arguments, environment);
}

GPUSEAT_EXPORT int execvp(const char* file, Arguments arguments) noexcept {
  return exec_searching(file, arguments, environ);
}

#define GPUSEAT_WRAP_EXEC_LIST(name, exec, has_environment)                    \
  GPUSEAT_EXPORT int name(const char* path, const char* first, ...) noexcept { \
    va_list rest;                                                              \
    va_start(rest, first);                                                     \
    const int result = exec_list(exec, path, first, rest, has_environment);    \
    va_end(rest);                                                              \
    return result;                                                             \
  }
GPUSEAT_WRAP_EXEC_LIST(execl, exec_path, false)
GPUSEAT_WRAP_EXEC_LIST(execle, exec_path, true)
GPUSEAT_WRAP_EXEC_LIST(execlp, exec_searching, false)

#define GPUSEAT_WRAP_SPAWN(name, searches)                                                         \
  GPUSEAT_EXPORT int name(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions, \
                          const posix_spawnattr_t* attributes, Arguments arguments,                \
                          Arguments environment) {                                                 \
    static Spawn* spawn;                                                                           \
    return start_child({path, arguments}, searches, environment,                                   \
                       [&](const char* program, Arguments words, Arguments variables) {            \
                         return next_function(spawn, #name)(pid, program, actions, attributes,     \
                                                            words, variables);                     \
                       });                                                                         \
  }
GPUSEAT_WRAP_SPAWN(posix_spawn, false)
GPUSEAT_WRAP_SPAWN(posix_spawnp, true)

// How Python 3.13 and later close descriptors. Those below a seat's are closed one by one, which
// posix_spawn allows for descriptors that are not open.
GPUSEAT_EXPORT int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions,
                                                            int from) noexcept {
  static int (*close_from)(posix_spawn_file_actions_t*, int);
  if (next_function(close_from, "posix_spawn_file_actions_addclosefrom_np") == nullptr) {
    return ENOSYS;
  }
  const auto seats = pass_seats_on();
  const int last = *std::max_element(seats.begin(), seats.end());
  for (; from >= 0 && from <= last; ++from) {
    if (std::find(seats.begin(), seats.end(), from) != seats.end()) {
      continue;
    }
    if (const int error = posix_spawn_file_actions_addclose(actions, from)) {
      return error;
    }
  }
  return close_from(actions, from);
}

}  // namespace gpuseat::shim
