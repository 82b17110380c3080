#pragma once

// Header-only and free of allocation, because the shim uses it too.

#include <array>
#include <cstddef>

namespace gpuseat {

// A UUID as CUDA gives it.
using RawUuid = std::array<unsigned char, 16>;

// The bytes of a UUID as NVML writes it, "GPU-8932f937-…" or "MIG-…". All zero if it is not one.
inline RawUuid parse_uuid(const char* text) {
  constexpr size_t k_prefix_length = 4;
  RawUuid uuid{};
  size_t digits = 0;
  for (size_t i = 0; text[i] != '\0'; ++i) {
    const char c = text[i];
    if (i < k_prefix_length || c == '-') {
      continue;
    }
    const bool decimal = c >= '0' && c <= '9';
    if (digits == 2 * uuid.size() || !(decimal || (c >= 'a' && c <= 'f'))) {
      return {};
    }
    unsigned char& byte = uuid[digits++ / 2];
    byte = static_cast<unsigned char>(byte << 4 | (decimal ? c - '0' : c - 'a' + 10));
  }
  return digits == 2 * uuid.size() ? uuid : RawUuid{};
}

}  // namespace gpuseat
