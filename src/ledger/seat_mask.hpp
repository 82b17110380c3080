#pragma once

// What CUDA_VISIBLE_DEVICES means inside a seat. Scripts and launchers often overwrite it with
// numbers from 0, meaning "my first GPU". The shim includes this file, so it needs only libc.

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace gpuseat::layout {

constexpr char k_mask_variable[] = "CUDA_VISIBLE_DEVICES";

// Under --per-rank: the position of the rank's card, or this word while the ranks are yet to start.
constexpr char k_own_card_variable[] = "GPUSEAT_OWN_CARD";
constexpr char k_own_card_by_rank[] = "rank";

struct SeatCard {
  const char* uuid;
  unsigned index;
};

struct SeatMask {
  static constexpr int k_most_cards = 64;

  int positions[k_most_cards];  // places in the seat
  int count;
  bool goes_outside;
};

namespace detail {

// Goes through the mask as the driver would: an entry that is no card's name ends the list.
// `find(entry, length, number)` gives the position, or -1. `number` is -1 for a UUID.
template <typename Find>
SeatMask read_entries(const char* text, Find find) {
  SeatMask mask{};
  for (; mask.count < SeatMask::k_most_cards; ++text) {
    text += std::strspn(text, " \t");
    const size_t length = std::strcspn(text, ", \t\r\n");
    const bool is_uuid = std::strncmp(text, "GPU-", 4) == 0 || std::strncmp(text, "MIG-", 4) == 0;
    char* end = nullptr;
    const long number = is_uuid ? -1 : std::strtol(text, &end, 10);
    if (!is_uuid && (end == text || number < 0)) {
      break;
    }
    const int position = find(text, length, number);
    if (position < 0) {
      return {.goes_outside = true};
    }
    mask.positions[mask.count++] = position;
    text += std::strcspn(text, ",");
    if (*text == '\0') {
      break;
    }
  }
  return mask;
}

}  // namespace detail

// A mask that names only the seat's own cards stands; otherwise its numbers are places in the
// seat. No mask at all is the whole seat. `card_at(position)` gives a SeatCard.
template <typename CardAt>
SeatMask read_seat_mask(const char* text, int cards, bool was_given_indices, CardAt card_at) {
  if (text == nullptr) {
    SeatMask all{.count = std::min(cards, SeatMask::k_most_cards)};
    for (int position = 0; position < all.count; ++position) {
      all.positions[position] = position;
    }
    return all;
  }
  const SeatMask by_name =
      detail::read_entries(text, [&](const char* entry, size_t length, long number) {
        for (int position = 0; position < cards; ++position) {
          const SeatCard card = card_at(position);
          if (number < 0 ? strncasecmp(card.uuid, entry, length) == 0
                         : was_given_indices && card.index == number) {
            return position;
          }
        }
        return -1;
      });
  if (!by_name.goes_outside) {
    return by_name;
  }
  return detail::read_entries(text, [&](const char*, size_t, long number) {
    return number >= 0 && number < cards ? static_cast<int>(number) : -1;
  });
}

}  // namespace gpuseat::layout
