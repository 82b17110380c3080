#pragma once

#include <cstddef>

namespace gpuseat::shim {

// Notes the shim's file, the root directory and a container's cards, as they are when the process
// starts.
void remember_origin();

// The environment for a child, with the shim, the seat and its cards put back. Scripts overwrite
// LD_PRELOAD or give workers an environment of their own, and the cap must still cover those. A
// child leaves the seat only if it is given an empty GPUSEAT_SEAT.
//
// It takes no memory but the caller's stack, so it is safe after vfork.
class ChildEnvironment {
public:
  explicit ChildEnvironment(char* const* given);

  bool leaves_seat() const { return m_leaves_seat; }

  // Whether the child could not load the shim or join the seat, as after chroot or setuid.
  bool is_out_of_reach() const { return m_is_out_of_reach; }

  // 0 if the given environment will do.
  size_t space_needed() const { return m_space; }

  char* const* build(void* space) const;

private:
  char* const* m_given;
  size_t m_count = 0;
  const char* m_preload = nullptr;  // the given LD_PRELOAD=...
  const char* m_missing_shim = nullptr;
  const char* m_missing_cards = nullptr;  // a container's
  const char* m_order = nullptr;          // the given CUDA_DEVICE_ORDER
  bool m_lacks_seat = true;
  bool m_lacks_directory = true;
  bool m_lacks_mask = true;
  bool m_is_out_of_reach = false;
  bool m_drops_shim = false;
  bool m_leaves_seat = false;
  size_t m_space = 0;
};

}  // namespace gpuseat::shim
