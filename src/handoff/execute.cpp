#include "handoff/execute.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "abi/watched_programs.hpp"
#include "handoff/container_command.hpp"
#include "ledger/codec.hpp"
#include "util/programs.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::handoff {
namespace {

using container::Engine;

// A `docker` may be a link to Podman.
std::optional<Engine> engine_at(const std::string& path) {
  if (base_name(read_link(path)) == "podman") {
    return Engine::podman;
  }
  return container::engine_named(base_name(path));
}

void remove_shim_from_preload() {
  std::string list(environment_text("LD_PRELOAD"));
  std::ranges::replace(list, ' ', ':');
  Words others;
  for (const std::string_view library : split(list, ':')) {
    if (!library.empty() && !library.ends_with(GPUSEAT_SHIM_NAME)) {
      others.emplace_back(library);
    }
  }
  if (others.empty()) {
    unsetenv("LD_PRELOAD");
  } else {
    setenv("LD_PRELOAD", join(others, ":").c_str(), 1);
  }
}

// Every signal must be blocked. It loops, because the kernel also sends the parent-death signal
// when only one of the parent's threads ends.
[[noreturn]] void live_as_long_as(pid_t parent) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  prctl(PR_SET_PDEATHSIG, SIGUSR1);
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    close(stream);
  }
  while (getppid() == parent) {
    sigwaitinfo(&wanted, nullptr);
  }
  _exit(0);
}

// Rootless Podman leaves a process behind for good, which would keep any descriptor of the seat.
// So a child keeps them open, for as long as this process lives.
void move_seat_locks_to_child() {
  const pid_t parent = getpid();
  const AllSignalsBlocked blocked;
  // Not fork, after which the shim would replace the locks that name this process.
  const long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (child == 0) {
    live_as_long_as(parent);
  }
  constexpr int k_most_descriptors = 32;
  for (int i = 0; child > 0 && i < k_most_descriptors; ++i) {
    // A pipe among these descriptors is the shell's, for <(...), and must stay open.
    if (struct stat status{}; fstat(layout::k_first_descriptor + i, &status) == 0 &&
                              (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) {
      fcntl(layout::k_first_descriptor + i, F_SETFD, FD_CLOEXEC);
    }
  }
}

}  // namespace

int execute(char* const* command) {
  if (is_watched(command[0])) {
    if (const auto path = find_program(command[0])) {
      return execute_watched(*path, command);
    }
  }
  execvp(command[0], command);
  return errno;
}

int execute_watched(const std::string& path, char* const* arguments) {
  const auto engine = engine_at(path);
  // Apptainer would pass the host's LD_PRELOAD to a container that does not have the file.
  if (engine == Engine::apptainer || engine == Engine::podman) {
    remove_shim_from_preload();
  }
  if (engine == Engine::podman && !environment_text(layout::k_seat_variable).empty()) {
    move_seat_locks_to_child();
  }
  // The system call bypasses the shim's execve, which would put the shim back and check again.
  syscall(SYS_execve, path.c_str(), arguments, environ);
  if (errno == ENOEXEC) {  // a script without #!
    Words words{"/bin/sh", path};
    std::ranges::copy(words_of(arguments + 1), std::back_inserter(words));
    syscall(SYS_execve, "/bin/sh", as_arguments(words).data(), environ);
  }
  return errno;
}

}  // namespace gpuseat::handoff
