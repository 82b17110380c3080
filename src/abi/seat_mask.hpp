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

// In a container: UUIDs, each at the place in the list that is its index there. Other places are
// empty. Unset where the indices are not known.
constexpr char k_container_cards_variable[] = "GPUSEAT_CONTAINER_CARDS";

// -1 for a card that the container was not given.
inline int index_in_container(const char* cards, const char* uuid) {
  for (int index = 0;; ++index, ++cards) {
    const size_t length = std::strcspn(cards, ",");
    if (length == std::strlen(uuid) && std::strncmp(cards, uuid, length) == 0) {
      return index;
    }
    cards += length;
    if (*cards == '\0') {
      return -1;
    }
  }
}

// One of a seat's cards, by both of its names.
struct SeatCard {
  const char* uuid;
  unsigned index;
};

// The seat's cards that a mask shows, in its order.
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
// In a container, the seat is those of its cards that are there, with the indices they have there.
template <typename CardAt>
SeatMask read_seat_mask(const char* text, int cards, bool was_given_indices, CardAt card_at) {
  const char* container = std::getenv(k_container_cards_variable);
  SeatMask present{};
  for (int position = 0; position < std::min(cards, SeatMask::k_most_cards); ++position) {
    if (container == nullptr || index_in_container(container, card_at(position).uuid) >= 0) {
      present.positions[present.count++] = position;
    }
  }
  if (text == nullptr) {
    return present;
  }
  const auto is_named = [&](SeatCard card, const char* entry, size_t length, long number) {
    if (number < 0) {
      return strncasecmp(card.uuid, entry, length) == 0;
    }
    if (container != nullptr) {
      return index_in_container(container, card.uuid) == number;
    }
    return was_given_indices && card.index == number;
  };
  const SeatMask by_name =
      detail::read_entries(text, [&](const char* entry, size_t length, long number) {
        for (int position = 0; position < cards; ++position) {
          if (is_named(card_at(position), entry, length, number)) {
            return position;
          }
        }
        return -1;
      });
  if (!by_name.goes_outside) {
    return by_name;
  }
  return detail::read_entries(text, [&](const char*, size_t, long number) {
    return number >= 0 && number < present.count ? present.positions[number] : -1;
  });
}

}  // namespace gpuseat::layout
