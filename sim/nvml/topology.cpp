// PCI, NUMA and NVLink. Two linked cards are bridged directly; more go through NVSwitch.
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "nvml/call.hpp"

namespace sim::nvml {
namespace {

constexpr unsigned k_max_links = 18;
constexpr unsigned k_first_switch_bus = 0xe0;

void fill_pci(nvmlPciInfo_t& pci, unsigned bus) {
  pci = {};
  pci.bus = bus;
  pci.pciDeviceId = 0x20b210de;
  std::snprintf(pci.busIdLegacy, sizeof pci.busIdLegacy, "0000:%02X:00.0", bus & 0xff);
  std::snprintf(pci.busId, sizeof pci.busId, "00000000:%02X:00.0", bus);
}

struct Link {
  bool to_switch;
  unsigned remote_bus;
};

template <typename Answer>
nvmlReturn_t query_link(const char* function, nvmlDevice_t handle, unsigned link,
                        const void* output, Answer answer) {
  return query(function, handle, output, [&](const Device& device) {
    int peers = 0;
    int peer = k_none;
    for (int card = 0; card < state().machine.card_count; ++card) {
      if (nvlinked(index_of(device), card)) {
        ++peers;
        peer = card;
      }
    }
    if (link >= k_max_links) {
      return NVML_ERROR_INVALID_ARGUMENT;
    }
    if (peers == 0 || link >= (peers == 1 ? 4U : 12U)) {
      return NVML_ERROR_NOT_SUPPORTED;
    }
    const unsigned switch_bus = k_first_switch_bus + device.nvlink_group % 5 * 6 + link / 2;
    answer(Link{peers > 1, peers > 1 ? switch_bus : pci_bus(peer)});
    return NVML_SUCCESS;
  });
}

template <typename Answer>
nvmlReturn_t query_pair(const char* function, nvmlDevice_t first, nvmlDevice_t second, int* output,
                        Answer answer) {
  return query(function, first, output, [&](const Device& device) {
    const nvmlReturn_t status = check_handle(second);
    if (status != NVML_SUCCESS) {
      return status;
    }
    return is_instance(device) || is_instance(device_of(second))
               ? NVML_ERROR_NOT_SUPPORTED
               : give(output, answer(device, device_of(second)));
  });
}

}  // namespace

SIM_EXPORT nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t handle, nvmlPciInfo_t* pci) {
  return query(__func__, handle, pci,
               [&](const Device& device) { fill_pci(*pci, pci_bus(index_of(device))); });
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t handle, unsigned* number) {
  return query(__func__, handle, number,
               [&](const Device& device) { *number = device.cc_major < 8 ? 3 : 4; });
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t handle, unsigned* lanes) {
  return query(__func__, handle, lanes, [&](const Device&) { *lanes = 16; });
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t first, nvmlDevice_t second,
                                                            int* level) {
  return query_pair(__func__, first, second, level, [](const Device& one, const Device& other) {
    if (&one == &other) {
      return NVML_TOPOLOGY_INTERNAL;
    }
    if (one.pcie_switch != k_none && one.pcie_switch == other.pcie_switch) {
      return NVML_TOPOLOGY_SINGLE;
    }
    return one.numa == other.numa ? NVML_TOPOLOGY_NODE : NVML_TOPOLOGY_SYSTEM;
  });
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t first, nvmlDevice_t second,
                                               int capability, int* status) {
  return query_pair(__func__, first, second, status, [&](const Device& one, const Device& other) {
    const bool same_switch = one.pcie_switch != k_none && one.pcie_switch == other.pcie_switch;
    return nvlinked(index_of(one), index_of(other)) ||
                   (capability != NVML_P2P_CAPS_INDEX_NVLINK && same_switch)
               ? NVML_P2P_STATUS_OK
               : NVML_P2P_STATUS_NOT_SUPPORTED;
  });
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t handle, unsigned link, int* active) {
  return query_link(__func__, handle, link, active, [&](Link) { *active = 1; });
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t handle, unsigned link,
                                                            nvmlPciInfo_t* pci) {
  return query_link(__func__, handle, link, pci, [&](Link end) { fill_pci(*pci, end.remote_bus); });
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t handle, unsigned link,
                                                            int* type) {
  return query_link(__func__, handle, link, type, [&](Link end) {
    *type = end.to_switch ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  });
}

// The host's real cores are dealt out in equal runs to the simulated NUMA nodes.
SIM_EXPORT nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t handle, unsigned words,
                                                 unsigned long* cores) {
  return query(__func__, handle, cores, [&](const Device& device) {
    long nodes = 1;
    for (int card = 0; card < state().machine.card_count; ++card) {
      nodes = std::max(nodes, state().machine.devices[card].numa + 1L);
    }
    const long count = sysconf(_SC_NPROCESSORS_CONF);
    const long first = device.numa * count / nodes;
    const long end = std::max(first + 1, (device.numa + 1) * count / nodes);
    std::fill_n(cores, words, 0);
    for (long core = first; core < std::min(end, 64L * words); ++core) {
      cores[core / 64] |= 1UL << core % 64;
    }
  });
}

}  // namespace sim::nvml
