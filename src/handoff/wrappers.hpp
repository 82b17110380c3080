#pragma once

namespace gpuseat::handoff {

// Places in a command that may start with programs such as nice, env, timeout or sudo.
struct Unwrapped {
  char* const* program;         // what they run, or the last wrapper if it runs nothing
  char* const* sudo = nullptr;  // the first sudo or doas before it, if any
};

Unwrapped unwrap(char* const* command);

}  // namespace gpuseat::handoff
