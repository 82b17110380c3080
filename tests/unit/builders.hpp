#pragma once

#include <string>

#include "place/placement.hpp"

// Machines, seats and demands from bare values.
namespace gpuseat::test {

using Ids = std::vector<DeviceId>;

inline Machine machine_of(unsigned cards, Bytes size = 16 * k_gib) {
  Machine machine;
  for (unsigned index = 0; index < cards; ++index) {
    machine.devices.push_back({.index = index,
                               .uuid = "GPU-" + std::to_string(index) + "abc",
                               .known = fact::k_all,
                               .name = "Card",
                               .total = size});
  }
  return machine;
}

inline Demand demand_for(const Machine& machine, unsigned count, Bytes bytes = 0) {
  Demand demand{.count = count, .exclusive = bytes == 0, .idle_memory = 512 * k_mib};
  for (const Device& device : machine.devices) {
    demand.candidates.push_back({device.uuid, bytes});
  }
  return demand;
}

inline Seat seat_on(const Machine& machine, const Ids& ids, uid_t uid, Bytes bytes = 0) {
  static RecordId last_id = 1000;
  Seat seat;
  seat.id = ++last_id;
  seat.uid = uid;
  seat.exclusive = bytes == 0;
  for (const DeviceId id : ids) {
    seat.shares.push_back({machine.devices[id].uuid, bytes});
  }
  return seat;
}

}  // namespace gpuseat::test
