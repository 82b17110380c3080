#include "util/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "util/error.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

using std::chrono::milliseconds;

[[noreturn]] void be_child(const std::function<int()>& body, int output) {
  // A group of its own lets its children be killed with it, but keeps Ctrl-C from reaching it.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // If it hangs, it must not hold open a pipe whose end the caller's caller waits for.
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDERR_FILENO);
  dup2(output, STDOUT_FILENO);
  try {
    _exit(body());
  } catch (...) {
    _exit(1);
  }
}

void collect(int input, Moment deadline, std::string& output) {
  constexpr size_t k_kept = size_t{1} << 20;
  std::array<char, 4096> buffer;
  for (Duration left; (left = deadline - now()) > Duration::zero();) {
    pollfd waited{input, POLLIN, 0};
    if (poll(&waited, 1, static_cast<int>(std::min<int64_t>(left / milliseconds(1), 1000))) <= 0) {
      continue;
    }
    const ssize_t length = TEMP_FAILURE_RETRY(read(input, buffer.data(), buffer.size()));
    if (length <= 0) {
      return;
    }
    output.append(buffer.data(), length);
    if (output.size() > 2 * k_kept) {
      output.erase(0, k_kept);
    }
  }
}

bool reap(pid_t child, Moment deadline, int& status) {
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (now() >= deadline) {
      return false;
    }
    usleep(200);
  }
  return true;
}

}  // namespace

pid_t start_process() {
  const pid_t child = fork();
  if (child < 0) {
    throw Error("cannot start a process: {}", std::strerror(errno))
        .with_remedy("check 'ulimit -a'");
  }
  return child;
}

Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error("cannot open a pipe: {}", std::strerror(errno)).with_remedy("check 'ulimit -a'");
  }
  return {File(ends[0]), File(ends[1])};
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

ChildResult run_child(const std::function<int()>& body, Duration limit) {
  const Moment deadline = now() + limit;
  Pipe output = open_pipe();
  const pid_t child = start_process();
  if (child == 0) {
    be_child(body, output.writer.get());
  }
  setpgid(child, child);
  output.writer = File();

  ChildResult result;
  collect(output.reader.get(), deadline, result.output);
  int status = 0;
  result.timed_out = !reap(child, deadline, status);
  if (result.timed_out) {
    kill(-child, SIGKILL);
    reap(child, now() + milliseconds(100), status);
  }
  result.status = shell_status(status);
  return result;
}

ChildResult run_program(std::vector<std::string> command, Duration limit) {
  const std::vector<char*> words = as_arguments(command);
  return run_child(
      [&] {
        dup2(STDOUT_FILENO, STDERR_FILENO);
        execv(words[0], words.data());
        write_all(STDOUT_FILENO, std::strerror(errno));
        return 127;
      },
      limit);
}

}  // namespace gpuseat
