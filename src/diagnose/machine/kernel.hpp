#pragma once

#include <optional>
#include <vector>

#include "diagnose/version.hpp"

// What /proc, /sys and /dev show of the driver, without starting it.
namespace gpuseat::diagnose {

// Empty if the module is not loaded.
Version loaded_module_version();

// An NVIDIA card on the PCI bus, and the kernel driver that is bound to it.
struct PciCard {
  std::string address;
  std::string driver;  // empty if none has claimed it
};

// NVIDIA's display and compute devices. Nothing if the bus cannot be seen.
std::optional<std::vector<PciCard>> pci_cards();

std::string running_kernel();
std::vector<std::string> kernels_with_module();

bool secure_boot_is_on();
bool in_container();
bool has_nvswitch();
bool process_is_running(std::string_view name);

// Of the installed package, where dpkg knows it.
Version fabric_manager_version();

}  // namespace gpuseat::diagnose
