#pragma once

#include <string>

// The last steps of a process in a seat before it becomes another program.
namespace gpuseat::handoff {

// As execvp, for a command that has been examined already, and so is not checked again. Podman and
// Apptainer start without the shim, and Podman without the seat's descriptors. Returns errno.
int execute(char* const* command);

// The same for the program at `path`, which handoff::is_watched.
int execute_watched(const std::string& path, char* const* arguments);

}  // namespace gpuseat::handoff
