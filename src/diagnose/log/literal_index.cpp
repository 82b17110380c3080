#include "diagnose/log/literal_index.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "util/error.hpp"

namespace gpuseat::diagnose {
namespace {

constexpr size_t k_stride = 4;
constexpr size_t k_piece = LiteralIndex::k_shortest - k_stride + 1;
static_assert(std::endian::native == std::endian::little);

uint64_t load(std::string_view text, size_t position) {
  uint64_t bytes = 0;
  std::memcpy(&bytes, text.data() + position, std::min(sizeof bytes, text.size() - position));
  return bytes;
}

// Where the eight bytes start that ordinary text is least likely to hold.
size_t rarest_window(std::string_view literal) {
  constexpr std::string_view k_commonest_first = " etoarinsl/dcpum.h:gf_";
  size_t best = 0;
  size_t best_rarity = 0;
  for (size_t start = 0; start + LiteralIndex::k_shortest <= literal.size(); ++start) {
    size_t rarity = 0;
    for (const char c : literal.substr(start, LiteralIndex::k_shortest)) {
      rarity += std::min(k_commonest_first.find(c), k_commonest_first.size());
    }
    if (rarity > best_rarity) {
      best = start;
      best_rarity = rarity;
    }
  }
  return best;
}

}  // namespace

uint32_t LiteralIndex::hash(uint64_t bytes) {
  // The shift in the factor pushes the bytes after the piece out of the product.
  constexpr uint64_t k_factor = 0x9e3779b97f4a7c15 << (64 - 8 * k_piece);
  return bytes * k_factor >> (64 - k_hash_bits);
}

void LiteralIndex::add(std::string literal) {
  if (literal.size() < k_shortest) {
    throw Error("'{}' is too short to search for: a pattern needs {} literal characters in a row",
                literal, k_shortest);
  }
  const size_t window = rarest_window(literal);
  for (size_t offset = window; offset < window + k_stride; ++offset) {
    const uint32_t key = hash(load(literal, offset));
    m_filter.set(key);
    m_pieces[key].push_back({m_literals.size(), offset});
  }
  m_literals.push_back(std::move(literal));
}

void LiteralIndex::remove(size_t id) {
  for (auto& [key, pieces] : m_pieces) {
    std::erase_if(pieces, [id](const Piece& piece) { return piece.id == id; });
    m_filter[key] = !pieces.empty();
  }
}

void LiteralIndex::find(std::string_view text, size_t begin, size_t end, const Found& found) const {
  // A string that starts before `end` may have its piece after it.
  constexpr size_t k_longest = 128;
  const size_t stop = std::min(end + k_longest, text.size());
  const size_t whole_words = std::min(stop, text.size() - std::min(text.size(), sizeof(uint64_t)));
  size_t position = begin;
#pragma GCC unroll 4
  for (; position < whole_words; position += k_stride) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, text.data() + position, sizeof bytes);
    if (m_filter[hash(bytes)]) [[unlikely]] {
      compare(text, position, begin, end, found);
    }
  }
  for (; position < stop; position += k_stride) {
    compare(text, position, begin, end, found);
  }
}

void LiteralIndex::compare(std::string_view text, size_t position, size_t begin, size_t end,
                           const Found& found) const {
  const auto pieces = m_pieces.find(hash(load(text, position)));
  if (pieces == m_pieces.end()) {
    return;
  }
  for (const Piece& piece : pieces->second) {
    const size_t start = position - piece.offset;
    if (position >= begin + piece.offset && start < end &&
        text.substr(start).starts_with(m_literals[piece.id])) {
      found(piece.id, start);
    }
  }
}

}  // namespace gpuseat::diagnose
