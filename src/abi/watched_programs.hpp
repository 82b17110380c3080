#pragma once

// The programs that can take a job out of its seat. The shim includes this file, so it needs only
// libc.

#include <cstring>

namespace gpuseat::handoff {

// Beside the shim, which starts it in place of each of them.
constexpr char k_checker[] = "gpuseat-handoff";

inline bool is_watched(const char* path) {
  constexpr char k_names[] =
      " apptainer at batch doas docker docker-compose enroot nerdctl podman podman-compose pueue "
      "screen singularity sudo systemd-run tmux tsp ";
  const char* slash = std::strrchr(path, '/');
  const char* name = slash != nullptr ? slash + 1 : path;
  const size_t length = std::strlen(name);
  if (length == 0 || std::strchr(name, ' ') != nullptr) {
    return false;
  }
  for (const char* found = k_names; (found = std::strstr(found + 1, name)) != nullptr;) {
    if (found[-1] == ' ' && found[length] == ' ') {
      return true;
    }
  }
  return false;
}

}  // namespace gpuseat::handoff
