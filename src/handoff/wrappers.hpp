#pragma once

namespace gpuseat::handoff {

// Places in a command that may start with programs such as nice, env, timeout or sudo.
struct Unwrapped {
  char* const* program;         // the one that those run; the last of them if it has no command
  char* const* sudo = nullptr;  // the first sudo or doas before it, if any
};

Unwrapped unwrap(char* const* command);

}  // namespace gpuseat::handoff
