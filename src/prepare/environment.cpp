#include "prepare/environment.hpp"

#include <cstdlib>
#include <stdexcept>

#include "ledger/codec.hpp"
#include "prepare/frameworks.hpp"
#include "prepare/variables.hpp"
#include "util/cpus.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

void show_devices(Environment& environment, std::string mask, std::string uuids) {
  environment.set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  environment.set("CUDA_VISIBLE_DEVICES", std::move(mask));
  environment.set("GPUSEAT_UUIDS", std::move(uuids));
}

}  // namespace

void Environment::set(std::string name, std::string value) {
  if (find_variable(name) == nullptr) {
    throw std::logic_error(name + " is not in the table of variables");
  }
  std::erase(m_removals, name);
  for (auto& [known, known_value] : m_variables) {
    if (known == name) {
      known_value = std::move(value);
      return;
    }
  }
  m_variables.emplace_back(std::move(name), std::move(value));
}

void Environment::unset(const char* name) {
  std::erase_if(m_variables, [name](const auto& variable) { return variable.first == name; });
  if (m_inherited.find(name) && std::ranges::count(m_removals, name) == 0) {
    m_removals.emplace_back(name);
  }
}

std::string_view Environment::value_of(const char* name) const {
  for (const auto& [known, value] : m_variables) {
    if (known == name) {
      return value;
    }
  }
  return std::ranges::count(m_removals, name) == 0 ? m_inherited.text(name) : "";
}

void Environment::set_default(const char* name, std::string value) {
  if (!m_inherited.find(name)) {
    set(name, std::move(value));
  }
}

void Environment::put_first(const char* name, const std::string& place) {
  const std::string_view inherited = m_inherited.text(name);
  if (split(inherited, ':')[0] != place) {
    set(name, inherited.empty() ? place : place + ":" + std::string(inherited));
  }
}

void Environment::apply() const {
  for (const auto& [name, value] : m_variables) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  for (const std::string& name : m_removals) {
    unsetenv(name.c_str());
  }
  if (!m_cpus.empty()) {
    bind_to_cpus(m_cpus);
  }
}

void show_gpus(Environment& environment, const Request& request, const Machine& machine,
               const Claim& claim) {
  std::vector<std::string> uuids;
  for (const DeviceId id : claim.devices) {
    uuids.push_back(machine.devices[id].uuid);
  }
  const std::string by_uuid = join(uuids, ",");
  show_devices(environment, claim.seat.mask_has_indices ? machine.labels(claim.devices) : by_uuid,
               by_uuid);
  prepare_frameworks(environment, request);
}

void hide_gpus(Environment& environment) {
  show_devices(environment, "-1", "");
  prepare_frameworks_for_cpu(environment);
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
