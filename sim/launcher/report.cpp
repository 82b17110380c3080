#include "launcher/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "state/accounts.hpp"

namespace sim {
namespace {

// A card in MIG mode gives the sums over its instances, and lists them too.
std::string report_device(State& shared, int index) {
  const Device& device = shared.machine.devices[index];
  const auto belongs = [&](int other) { return other == index || shared.card_of(other) == index; };
  uint64_t used = 0;
  uint64_t peak = 0;
  std::vector<std::string> instances;
  for (int other = 0; other < shared.machine.device_count; ++other) {
    if (belongs(other)) {
      used += used_bytes(other);
      peak +=
          std::max(shared.peak_bytes[other].load(), shared.machine.devices[other].outside_bytes);
      if (other != index) {
        instances.push_back(report_device(shared, other));
      }
    }
  }
  std::vector<std::string> processes;
  const auto add_process = [&](int pid, uint64_t now, uint64_t most) {
    processes.push_back(fmt::format(R"({{"pid": {}, "used": {}, "peak": {}}})", pid, now, most));
  };
  for (int i = 0; i < shared.machine.outsider_count; ++i) {
    if (const Outsider& outsider = shared.machine.outsiders[i]; outsider.device == index) {
      add_process(outsider.pid, outsider.bytes, outsider.bytes);
    }
  }
  for (uint32_t i = 0; i < std::min(shared.account_count.load(), k_max_accounts); ++i) {
    Account& account = shared.accounts[i];
    if (account.phase != Phase::unused && belongs(account.device)) {
      add_process(account.pid, is_open(account) ? account.used_bytes.load() : 0,
                  account.peak_bytes);
    }
  }
  const int first =
      device.parent == k_none ? 0 : shared.machine.devices[device.parent].first_instance;
  return fmt::format(
      R"({{"index": {}, "uuid": "{}", "used": {}, "peak": {}, "processes": [{}], "mig": [{}]}})",
      index - first, device.uuid, used, peak, fmt::join(processes, ", "),
      fmt::join(instances, ", "));
}

}  // namespace

std::string report(State& shared) {
  std::vector<std::string> cards(shared.machine.card_count);
  for (int card = 0; card < shared.machine.card_count; ++card) {
    cards[card] = report_device(shared, card);
  }
  return fmt::format(R"({{"gpus": [{}]}})", fmt::join(cards, ", "));
}

}  // namespace sim
