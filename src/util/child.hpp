#pragma once

#include <functional>
#include <string>
#include <vector>

#include "util/system.hpp"
#include "util/units.hpp"

// Child processes, and work that is done in one because it may hang or crash.
namespace gpuseat {

// fork(), which throws if it fails.
pid_t start_process();

// Both ends close on exec.
struct Pipe {
  File reader;
  File writer;
};
Pipe open_pipe();

// What waitpid gave, as a shell's $?.
int shell_status(int wait_status);

// What a child printed, and how it ended.
struct ChildResult {
  std::string output;  // of much, only the end
  bool timed_out = false;
  int status = 0;  // as a shell gives it
};

// Forks, and collects what `body` writes to standard output. Returns soon after `limit` at the
// latest, even if the child is stuck in the kernel and cannot be killed.
ChildResult run_child(const std::function<int()>& body, Duration limit);

// The same for a program, whose standard error is collected too. `command[0]` is a path.
ChildResult run_program(std::vector<std::string> command, Duration limit);

}  // namespace gpuseat
