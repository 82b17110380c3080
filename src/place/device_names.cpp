#include "place/device_names.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "probe/mask.hpp"

namespace gpuseat {
namespace {

std::vector<DeviceId> match_name(std::string_view text, const Machine& machine,
                                 std::span<const DeviceId> available) {
  const std::string name = lowercase(text);
  if (name == "first" || name == "last") {
    if (available.empty()) {
      return {};
    }
    return {name == "first" ? available.front() : available.back()};
  }
  if (name.starts_with("gpu-") || name.starts_with("mig-")) {
    return match_uuid(machine, name);
  }
  for (const DeviceId id : machine.all()) {
    if (machine.devices[id].label() == name) {
      return {id};
    }
  }
  // Shorter than this, a mistyped index would pass for the start of a UUID.
  constexpr size_t k_shortest_bare_uuid = 4;
  return name.size() >= k_shortest_bare_uuid ? match_uuid(machine, "gpu-" + name)
                                             : std::vector<DeviceId>{};
}

}  // namespace

std::vector<DeviceId> resolve_devices(const DeviceList& list, const Machine& machine,
                                      std::span<const DeviceId> available, bool skip_unknown) {
  std::vector<DeviceId> ids;
  for (const std::string& name : list.names) {
    const std::vector<DeviceId> matches = match_name(name, machine, available);
    if (matches.size() > 1) {
      throw RequestError("{}: '{}' could be any of GPUs {}; give more of the UUID", list.origin,
                         name, machine.labels(matches));
    }
    if (matches.empty() && !skip_unknown) {
      throw RequestError("{}: there is no GPU '{}'; this machine has {}", list.origin, name,
                         machine.labels(machine.all()));
    }
    ids.insert(ids.end(), matches.begin(), matches.end());
  }
  return ids;
}

std::vector<DeviceId> resolve_habit(const DeviceList& list, const Machine& machine,
                                    std::span<const DeviceId> available) {
  std::vector<DeviceId> ids;
  for (DeviceId id : resolve_devices(list, machine, available, list.from_file)) {
    ids.push_back(id);
    if (machine.devices[id].partitioned) {
      while (++id < machine.devices.size() && machine.devices[id].mig_index) {
        ids.push_back(id);
      }
    }
  }
  return ids;
}

}  // namespace gpuseat
