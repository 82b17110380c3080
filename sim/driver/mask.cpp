#include "driver/mask.hpp"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "state/shared.hpp"

namespace sim::driver {
namespace {

const Device& machine_device(int index) {
  return state().machine.devices[index];
}

// A card in MIG mode is replaced by its instances, and an unreachable card takes no number.
std::vector<int> enumerate(const char* order) {
  std::vector<int> devices;
  for (int card = 0; card < state().machine.card_count; ++card) {
    if (state().is_lost(card) || state().is_forbidden(card)) {
      continue;
    }
    for (int i = 0; i < machine_device(card).instance_count; ++i) {
      devices.push_back(machine_device(card).first_instance + i);
    }
    if (machine_device(card).instance_count == 0) {
      devices.push_back(card);
    }
  }
  if (order == nullptr || std::string_view(order) != "PCI_BUS_ID") {
    std::ranges::stable_sort(devices, std::greater(), [](int device) {
      return 10 * machine_device(device).cc_major + machine_device(device).cc_minor;
    });
  }
  return devices;
}

int leading_number(std::string_view text) {
  int number = k_none;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool has_prefix(int device, std::string_view prefix) {
  return std::string_view(machine_device(device).uuid).starts_with(prefix);
}

bool is_named(int device, std::string_view name) {
  const int card = state().card_of(device);
  if (card == device) {
    return has_prefix(device, name);
  }
  const int position = device - machine_device(card).first_instance;
  if (name.starts_with("MIG-GPU-")) {  // MIG-GPU-<uuid>/<GPU instance>/<compute instance>
    const size_t slash = name.find('/');
    return slash != std::string_view::npos && has_prefix(card, name.substr(4, slash - 4)) &&
           leading_number(name.substr(slash + 1)) == position + 1 && name.ends_with("/0");
  }
  return has_prefix(device, name) || (position == 0 && has_prefix(card, name));
}

int find_named(const std::vector<int>& devices, std::string_view name) {
  const auto matches = [&](int device) { return is_named(device, name); };
  return std::ranges::count_if(devices, matches) == 1 ? *std::ranges::find_if(devices, matches)
                                                      : k_none;
}

int find_numbered(const std::vector<int>& devices, std::string_view entry) {
  const int number = leading_number(entry);
  return number >= 0 && number < std::ssize(devices) ? devices[number] : k_none;
}

std::vector<int> apply_mask(const std::vector<int>& devices, std::string_view mask) {
  const bool by_name = mask.starts_with("GPU-") || mask.starts_with("MIG-");
  std::vector<int> chosen;
  for (size_t start = 0; start < mask.size();) {
    const size_t end = std::min(mask.find(',', start), mask.size());
    std::string_view entry = mask.substr(start, end - start);
    entry.remove_prefix(std::min(entry.find_first_not_of(' '), entry.size()));
    const int device = by_name ? (entry.size() > 4 ? find_named(devices, entry) : k_none)
                               : find_numbered(devices, entry);
    if (device == k_none) {
      break;
    }
    if (std::ranges::count(chosen, device) != 0) {
      return {};
    }
    chosen.push_back(device);
    start = end + 1;
  }
  return chosen;
}

}  // namespace

std::vector<int> visible_devices(const char* mask, const char* order) {
  std::vector<int> devices = enumerate(order);
  if (mask != nullptr) {
    devices = apply_mask(devices, mask);
  }
  const auto instance = std::ranges::find_if(
      devices, [](int device) { return machine_device(device).parent != k_none; });
  if (driver_major() < 570 && instance != devices.end()) {
    return {*instance};
  }
  return devices;
}

}  // namespace sim::driver
