#pragma once

#include <cstddef>
#include <type_traits>

template <typename Type>
concept Complete = requires {
  sizeof(Type);
};

// Whether two types are passed and stored alike: equal sizes, at every level of pointers.
template <typename Ours, typename Theirs>
constexpr bool same_layout() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using OurTarget = std::remove_pointer_t<Ours>;
    using TheirTarget = std::remove_pointer_t<Theirs>;
    // NOLINTNEXTLINE(bugprone-branch-clone): the branch that is discarded only looks the same
    if constexpr (Complete<OurTarget> && Complete<TheirTarget>) {
      return same_layout<OurTarget, TheirTarget>();
    } else {
      return !Complete<OurTarget>;  // what we leave opaque, we only pass on
    }
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <typename Ours, typename Theirs>
constexpr bool same_abi = false;

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
requires(sizeof...(Ours) ==
         sizeof...(Theirs)) constexpr bool same_abi<OurResult(Ours...), TheirResult(Theirs...)> =
    same_layout<OurResult, TheirResult>() && (same_layout<Ours, Theirs>() && ...);

#define SAME_FIELD(Ours, our_field, Theirs, their_field)                      \
  static_assert(offsetof(Ours, our_field) == offsetof(Theirs, their_field) && \
                sizeof(Ours::our_field) == sizeof(Theirs::their_field))
