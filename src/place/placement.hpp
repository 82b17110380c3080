#pragma once

#include "place/board.hpp"

namespace gpuseat {

// Whether the device can take this share of the demand now.
bool fits(const Board& board, DeviceId id, const Demand& demand, const Share& share);

// Whether programs without a seat would keep the share off the device, if the demand minded them.
bool outside_use_prevents(const Board& board, DeviceId id, const Demand& demand,
                          const Share& share);

// The best devices for the demand, in the order of its candidates; empty unless all are free.
std::vector<DeviceId> place(const Board& board, const Demand& demand, uid_t uid);

// The devices that a demand which does not fit now should wait for: as many as it asked for, and
// those closest to free. Empty if it would not help to keep others off them.
std::vector<DeviceId> devices_to_hold_back(const Board& board, const Demand& demand, uid_t uid);

// Whether the user's own seats, by max_gpus_per_user, leave no room for the demand.
bool exceeds_user_limit(const Board& board, const Demand& demand, uid_t uid);

// The demand's shares of the given devices.
std::vector<Share> shares_on(const Machine& machine, const Demand& demand,
                             std::span<const DeviceId> ids);

}  // namespace gpuseat
