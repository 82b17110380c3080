#pragma once

#include <gpuseat/types.hpp>
#include <memory>
#include <vector>

namespace gpuseat {

class LibrarySeat;

inline namespace v1 {

// A seat in the same ledger and queue as `gpuseat run` uses. It is held until it is released or
// destroyed, or the process ends, however it ends.
//
// Claiming and releasing change the process's environment, so no other thread may use that
// meanwhile.
class GPUSEAT_API Seat {
public:
  // Waits for a seat, then sets CUDA_VISIBLE_DEVICES, so that CUDA's devices 0, 1, ... are its
  // GPUs. Make it before the first CUDA call. Throws ClaimError, and then has changed nothing.
  explicit Seat(const Options& options = {});

  Seat(Seat&& other) noexcept;
  Seat& operator=(Seat&& other) noexcept;
  ~Seat();

  // In CUDA's order. Empty on the CPU, and once released or moved from.
  std::vector<Gpu> gpus() const;

  // Gives the seat back and restores the environment. Free the GPU's memory first.
  void release() noexcept;

private:
  std::unique_ptr<LibrarySeat> m_seat;
};

}  // namespace v1
}  // namespace gpuseat
