#pragma once

// The shim includes this file, so it needs only libc.

#include <cstdint>

namespace gpuseat {

// The most bytes that a CUDA context is likely to take on a card of this compute capability, for
// when it cannot be measured. From public out-of-memory reports, with a tenth to spare.
constexpr uint64_t estimated_context_bytes(int major, int minor) {
  constexpr uint64_t k_mebibyte = 1 << 20;
  if (major == 7 && minor == 5) {
    return 192 * k_mebibyte;  // T4: 96 to 142
  }
  if (major >= 1 && major <= 7) {
    return 448 * k_mebibyte;  // V100: 2 KiB for each resident thread is 320
  }
  if (major == 8 && minor == 6) {
    return 320 * k_mebibyte;  // RTX 3090: 256
  }
  if (major == 8) {
    return 576 * k_mebibyte;  // A100: 420 to 513; RTX 4090: 440 to 470
  }
  return 832 * k_mebibyte;  // H100, H200, B200: 516 to 768
}

}  // namespace gpuseat
