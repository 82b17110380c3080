#include "gpu/topology.hpp"

#include <algorithm>

namespace gpuseat {

using nvml::k_success;

Link Topology::link(nvml::Handle a, nvml::Handle b) {
  if (has_nvlink(a, b)) {
    return Link::nvlink;
  }
  int level = 0;
  if (m_nvml.common_ancestor(a, b, &level) != k_success || level > nvml::k_topology_node) {
    return Link::system;
  }
  if (level > nvml::k_topology_host_bridge) {
    return Link::numa_node;
  }
  if (level > nvml::k_topology_multiple) {
    return Link::host_bridge;
  }
  return level > nvml::k_topology_single ? Link::pcie_switches : Link::pcie_switch;
}

bool Topology::has_nvlink(nvml::Handle a, nvml::Handle b) {
  if (int status = 0; m_nvml.p2p_status(a, b, nvml::k_p2p_nvlink, &status) == k_success) {
    return status == nvml::k_p2p_ok;
  }
  const auto reaches = [this](nvml::Handle from, nvml::Handle end) {
    return std::ranges::count(nvlink_ends(from), end) > 0;
  };
  return reaches(a, b) || (reaches(a, nullptr) && reaches(b, nullptr));
}

const std::vector<nvml::Handle>& Topology::nvlink_ends(nvml::Handle card) {
  constexpr unsigned k_most_links = 36;
  const auto [entry, is_new] = m_ends.try_emplace(card);
  for (unsigned link = 0; is_new && link < k_most_links; ++link) {
    int active = 0;
    if (m_nvml.nvlink_state(card, link, &active) != k_success) {
      break;
    }
    if (nvml::PciInfo remote{}; active != 0) {
      const bool addressed = m_nvml.nvlink_remote(card, link, &remote) == k_success;
      entry->second.push_back(addressed ? card_at(remote) : nullptr);
    }
  }
  return entry->second;
}

nvml::Handle Topology::card_at(const nvml::PciInfo& address) {
  for (const nvml::Handle card : m_cards) {
    if (nvml::PciInfo own{}; card != nullptr && !m_addresses.contains(card) &&
                             m_nvml.pci_info(card, &own) == k_success) {
      m_addresses[card] = own;
    }
  }
  for (const auto& [card, own] : m_addresses) {
    if (own.domain == address.domain && own.bus == address.bus && own.device == address.device) {
      return card;
    }
  }
  return nullptr;
}

}  // namespace gpuseat
