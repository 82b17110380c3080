#pragma once

#include <span>

#include "gpu/machine.hpp"
#include "gpu/nvml.hpp"

namespace gpuseat {

// Works out how two cards are connected.
class Topology {
public:
  Topology(nvml::Library& nvml, std::span<const nvml::Handle> cards)
      : m_nvml(nvml), m_cards(cards) {}

  Link link(nvml::Handle a, nvml::Handle b);

private:
  bool has_nvlink(nvml::Handle a, nvml::Handle b);
  // The cards at the far ends of this one's NVLinks, with null for a switch.
  const std::vector<nvml::Handle>& nvlink_ends(nvml::Handle card);
  nvml::Handle card_at(const nvml::PciInfo& address);

  nvml::Library& m_nvml;
  std::span<const nvml::Handle> m_cards;
  std::map<nvml::Handle, std::vector<nvml::Handle>> m_ends;
  std::map<nvml::Handle, nvml::PciInfo> m_addresses;
};

}  // namespace gpuseat
