#pragma once

#include <cstdint>
#include <string_view>

namespace gpuseat {

// FNV-1a, going on from `value`. Sweep journals store it, so it can never change.
constexpr uint64_t stable_hash(std::string_view text, uint64_t value = 0xcbf29ce484222325) {
  for (const unsigned char byte : text) {
    value = (value ^ byte) * 0x100000001b3;
  }
  return value;
}

}  // namespace gpuseat
