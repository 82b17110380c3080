#include "prepare/environment.hpp"

#include "core/text.hpp"
#include "ledger/codec.hpp"
#include "prepare/frameworks.hpp"
#include "probe/host.hpp"
#include "probe/mask.hpp"

namespace gpuseat {
namespace {

void show_devices(Environment& environment, std::string mask, std::string uuids) {
  environment.set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  environment.set("CUDA_VISIBLE_DEVICES", std::move(mask));
  environment.set("GPUSEAT_UUIDS", std::move(uuids));
}

}  // namespace

void Environment::set_default(const char* name, std::string value) {
  if (!environment_value(name)) {
    set(name, std::move(value));
  }
}

Environment gpu_environment(const Request& request, const Machine& machine, const Claim& claim) {
  std::vector<std::string> uuids;
  for (const DeviceId id : claim.devices) {
    uuids.push_back(machine.devices[id].uuid);
  }
  const std::string by_uuid = join(uuids, ",");
  // Indices where they are safe, because some libraries parse the mask as integers.
  const bool indices_are_safe = cuda_numbers_as_nvml(machine) && !uses_mps();
  Environment environment;
  show_devices(environment, indices_are_safe ? machine.labels(claim.devices) : by_uuid, by_uuid);
  prepare_frameworks(environment, request);
  return environment;
}

Environment cpu_environment() {
  Environment environment;
  show_devices(environment, "-1", "");
  prepare_frameworks_for_cpu(environment);
  return environment;
}

void add_seat(Environment& environment, const Request& request, const Claim& claim) {
  const std::string& directory = claim.publication->directory().path();
  environment.set(layout::k_seat_variable, format_id(claim.seat.id));
  environment.set(layout::k_directory_variable, directory);
  if (!request.ledger_directory.empty()) {
    // So that a nested claim uses the same ledger, from any working directory.
    environment.set("GPUSEAT_DIR", directory);
  }
}

}  // namespace gpuseat
