#pragma once

#include <span>

#include "gpu/machine.hpp"

namespace gpuseat {

// A device that could be part of a set.
struct Choice {
  DeviceId id;
  uint16_t model;
  bool is_new;  // the user has no seat on it yet
};

// `count` of the choices, all of one model and at most `most_new` of them new; empty if there is
// no such set. The set with the best slowest link wins, then the one with the best links overall,
// then the one earliest in `choices`. Without `links`, only the last applies.
std::vector<DeviceId> best_set(std::span<const Choice> choices, size_t count, size_t most_new,
                               const Machine* links);

}  // namespace gpuseat
