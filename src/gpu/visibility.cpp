#include "gpu/visibility.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "abi/uuid.hpp"
#include "gpu/host.hpp"
#include "gpu/mask.hpp"
#include "util/child.hpp"
#include "util/error.hpp"
#include "util/system.hpp"

namespace gpuseat {
namespace {

// Writes the UUID of each device that CUDA shows. False if CUDA does not start.
bool write_cuda_uuids(int output) {
  constexpr int k_no_device = 100;
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    return false;
  }
  const auto init = reinterpret_cast<int (*)(unsigned)>(dlsym(library, "cuInit"));
  const auto get = reinterpret_cast<int (*)(int*, int)>(dlsym(library, "cuDeviceGet"));
  // Only the second version tells MIG instances apart.
  void* symbol = dlsym(library, "cuDeviceGetUuid_v2");
  const auto get_uuid = reinterpret_cast<int (*)(RawUuid*, int)>(
      symbol != nullptr ? symbol : dlsym(library, "cuDeviceGetUuid"));
  if (init == nullptr || get == nullptr || get_uuid == nullptr) {
    return false;
  }
  if (const int status = init(0); status != 0) {
    return status == k_no_device;
  }
  RawUuid uuid{};
  for (int ordinal = 0, device = 0; get(&device, ordinal) == 0; ++ordinal) {
    if (get_uuid(&uuid, device) != 0 || write(output, &uuid, sizeof uuid) != sizeof uuid) {
      return false;
    }
  }
  return true;
}

// Asked in a child, since a process that has started CUDA can no longer change its mask.
std::optional<std::vector<DeviceId>> ask_cuda(const Machine& machine) {
  // Without persistence mode, starting CUDA takes seconds for each card.
  constexpr Duration k_time_limit = std::chrono::seconds(60);
  const DriverWait wait;
  // A last byte marks success: the exit status is lost where SIGCHLD is ignored.
  const ChildResult answer = run_child(
      [] { return write_cuda_uuids(STDOUT_FILENO) && write_all(STDOUT_FILENO, "\n") ? 0 : 1; },
      k_time_limit);
  RawUuid uuid{};
  if (answer.output.size() % sizeof uuid != 1) {
    return std::nullopt;
  }
  std::vector<DeviceId> visible;
  for (size_t at = 0; at + sizeof uuid < answer.output.size(); at += sizeof uuid) {
    std::memcpy(&uuid, &answer.output[at], sizeof uuid);
    for (const DeviceId id : machine.all()) {
      if (parse_uuid(machine.devices[id].uuid.c_str()) == uuid) {
        visible.push_back(id);
      }
    }
  }
  return visible;
}

bool has_mixed_cards(Probe& probe, const std::vector<DeviceId>& cards) {
  probe.learn(cards, fact::k_name);
  const auto& devices = probe.machine().devices;
  return std::ranges::any_of(
      cards, [&](DeviceId id) { return devices[id].name != devices[cards[0]].name; });
}

std::vector<DeviceId> resolve_mask(Probe& probe, std::string_view mask) {
  const Machine& machine = probe.machine();
  const std::vector<DeviceId> cards = pci_numbering(machine);
  std::vector<DeviceId> in_pci_order = apply_mask(machine, mask, cards);
  if (!is_numeric_mask(mask) || in_pci_order.size() == cards.size()) {
    return in_pci_order;
  }
  const bool fastest_first =
      environment_text("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" && has_mixed_cards(probe, cards);
  if (fastest_first || !cuda_numbers_as_nvml(machine, machine.devices.size() - 1) || uses_mps()) {
    if (auto answer = ask_cuda(machine)) {
      return *answer;
    }
  }
  if (fastest_first) {
    throw Error(
        "cannot tell which cards CUDA_VISIBLE_DEVICES={} means, as they differ and libcuda.so.1 "
        "does not start",
        mask)
        .with_remedy("set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name them by UUID");
  }
  return in_pci_order;
}

}  // namespace

std::vector<DeviceId> visible_devices(Probe& probe) {
  const auto mask = environment_value("CUDA_VISIBLE_DEVICES");
  return mask ? resolve_mask(probe, *mask) : probe.machine().all();
}

}  // namespace gpuseat
