#include "gpu/mask.hpp"

#include <algorithm>
#include <functional>

#include "util/text.hpp"

namespace gpuseat {
namespace {

std::optional<size_t> leading_number(std::string_view entry) {
  entry.remove_prefix(entry.starts_with('+') ? 1 : 0);
  return parse_integer<size_t>(entry.substr(0, entry.find_first_not_of("0123456789")));
}

std::optional<DeviceId> resolve_entry(const Machine& machine, std::string_view entry, bool numeric,
                                      std::span<const DeviceId> numbering) {
  if (numeric) {
    const auto number = leading_number(entry);
    return number && *number < numbering.size() ? std::optional(numbering[*number]) : std::nullopt;
  }
  if (!entry.starts_with("GPU-") && !entry.starts_with("MIG-")) {
    return std::nullopt;
  }
  const auto matches = match_uuid(machine, entry);
  return matches.size() == 1 ? std::optional(matches[0]) : std::nullopt;
}

}  // namespace

std::vector<DeviceId> match_uuid(const Machine& machine, std::string_view prefix) {
  const std::string wanted = lowercase(prefix);
  std::vector<DeviceId> matches = machine.all();
  std::erase_if(matches, [&](DeviceId id) {
    const Device& device = machine.devices[id];
    return !lowercase(device.uuid).starts_with(wanted) && lowercase(device.mig_path) != wanted;
  });
  return matches;
}

bool is_numeric_mask(std::string_view mask) {
  return leading_number(trim(mask)).has_value();
}

std::vector<DeviceId> apply_mask(const Machine& machine, std::string_view mask,
                                 std::span<const DeviceId> numbering) {
  const bool numeric = is_numeric_mask(mask);
  std::vector<DeviceId> visible;
  for (const std::string_view entry : split(mask, ',')) {
    auto id = resolve_entry(machine, trim(entry), numeric, numbering);
    if (!id) {
      break;
    }
    if (machine.devices[*id].partitioned && *id + 1 < machine.devices.size() &&
        machine.devices[*id + 1].mig_index) {
      ++*id;
    }
    if (std::ranges::count(visible, *id) > 0) {
      return {};
    }
    visible.push_back(*id);
  }
  return visible;
}

std::vector<DeviceId> in_unambiguous_order(const Machine& machine, std::vector<DeviceId> ids) {
  std::vector<DeviceId> low = ids;
  const auto is_low = [&, count = ids.size()](DeviceId id) {
    return !machine.devices[id].mig_index && machine.devices[id].index < count;
  };
  std::erase_if(low, std::not_fn(is_low));
  std::erase_if(ids, is_low);
  std::ranges::sort(low);
  for (const DeviceId id : low) {
    ids.insert(ids.begin() + machine.devices[id].index, id);
  }
  return ids;
}

std::vector<DeviceId> pci_numbering(const Machine& machine) {
  std::vector<DeviceId> cards = machine.all();
  std::erase_if(cards, [&](DeviceId id) {
    return machine.devices[id].mig_index || !machine.devices[id].fault.empty();
  });
  return cards;
}

bool cuda_numbers_as_nvml(const Machine& machine, DeviceId last) {
  return std::ranges::none_of(machine.all(), [&](DeviceId id) {
    return machine.devices[id].partitioned || (id <= last && !machine.devices[id].fault.empty());
  });
}

}  // namespace gpuseat
