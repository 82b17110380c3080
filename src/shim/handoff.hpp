#pragma once

#include <cstddef>

namespace gpuseat::shim {

// Rewrites the call of a program that could take the job out of its seat, such as tmux or podman,
// so that it starts through gpuseat-handoff, which warns and then executes that program.
//
// It takes no memory but the caller's stack, so it is safe after vfork.
class Handoff {
public:
  struct Call {
    const char* path;
    char* const* arguments;
  };

  // `searches` says whether a bare name is looked for on PATH.
  Handoff(Call wanted, bool searches);

  // 0 for any other program.
  size_t space_needed() const { return m_space; }

  // The wanted call itself if the check cannot be made, or if that call is going to fail.
  Call build(void* space) const;

private:
  Call m_wanted;
  bool m_searches;
  size_t m_count = 0;
  size_t m_space = 0;
};

}  // namespace gpuseat::shim
