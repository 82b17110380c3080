#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace gpuseat::diagnose {

// Finds any of hundreds of strings while reading only every fourth position of the text.
//
// Wherever a string of eight bytes lies, one of its four five-byte pieces starts at a multiple of
// four. So those four pieces are hashed into a bitmap, and only a hit there is compared in full.
class LiteralIndex {
public:
  static constexpr size_t k_shortest = 8;
  using Found = std::function<void(size_t id, size_t position)>;

  // Ids count from 0, in the order of adding.
  void add(std::string literal);
  void remove(size_t id);

  // Reports each string that starts in [begin, end), roughly in order.
  void find(std::string_view text, size_t begin, size_t end, const Found& found) const;

private:
  struct Piece {
    size_t id;
    size_t offset;
  };
  static constexpr unsigned k_hash_bits = 18;

  static uint32_t hash(uint64_t bytes);
  void compare(std::string_view text, size_t position, size_t begin, size_t end,
               const Found& found) const;

  std::vector<std::string> m_literals;
  std::bitset<size_t{1} << k_hash_bits> m_filter;
  std::unordered_map<uint32_t, std::vector<Piece>> m_pieces;
};

}  // namespace gpuseat::diagnose
