#pragma once

#include <span>

#include "gpu/machine.hpp"

namespace gpuseat {

// The devices whose UUID starts with `prefix`, in any case, or whose older MIG name it is.
std::vector<DeviceId> match_uuid(const Machine& machine, std::string_view prefix);

// The devices that a CUDA_VISIBLE_DEVICES value shows, by the driver's rules. `numbering` lists
// the cards as CUDA numbers them. A card in MIG mode stands for its first instance.
std::vector<DeviceId> apply_mask(const Machine& machine, std::string_view mask,
                                 std::span<const DeviceId> numbering);

// Whether the mask names cards by number, so that its meaning depends on their order.
bool is_numeric_mask(std::string_view mask);

// Inside a seat, a number in the mask may be a card's index or its place in the seat. In this order
// the two agree wherever both are possible: cards 2 to 5 become 4,5,2,3.
std::vector<DeviceId> in_unambiguous_order(const Machine& machine, std::vector<DeviceId> ids);

// The cards that answer, in PCI order.
std::vector<DeviceId> pci_numbering(const Machine& machine);

// Whether CUDA gives the cards up to `last` their NVML indices. It skips a card that is lost or
// inaccessible, and reorders them all once one is in MIG mode.
bool cuda_numbers_as_nvml(const Machine& machine, DeviceId last);

}  // namespace gpuseat
