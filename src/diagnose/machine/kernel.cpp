#include "diagnose/machine/kernel.hpp"

#include <fmt/core.h>
#include <glob.h>
#include <sys/utsname.h>

#include <array>

#include "diagnose/files.hpp"
#include "diagnose/pattern.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

bool any_file_matches(const std::string& pattern) {
  glob_t found{};
  const bool any = glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &found) == 0;
  globfree(&found);
  return any;
}

}  // namespace

Version loaded_module_version() {
  const Pattern version(R"(NVRM version:.*?\s(?P<it>\d{3,}\.[\d.]+))");
  return Version::parse(version.extract(file_text("/proc/driver/nvidia/version")));
}

std::optional<std::vector<PciCard>> pci_cards() {
  const std::string bus = "/sys/bus/pci/devices/";
  const std::vector<std::string> addresses = directory_entries(bus);
  std::vector<PciCard> cards;
  for (const std::string& address : addresses) {
    if (trim(file_text(bus + address + "/vendor")) == "0x10de" &&
        file_text(bus + address + "/class").starts_with("0x03")) {
      cards.push_back({address, name_of(real_path(bus + address + "/driver"))});
    }
  }
  return addresses.empty() ? std::nullopt : std::optional(cards);
}

std::string running_kernel() {
  utsname system{};
  uname(&system);
  return system.release;
}

std::vector<std::string> kernels_with_module() {
  std::vector<std::string> kernels = directory_entries("/lib/modules");
  std::erase_if(kernels, [](const std::string& kernel) {
    // DKMS and the distributions each have a place of their own.
    return !any_file_matches(
        fmt::format("/lib/modules/{}/{{*,*/*,kernel/drivers/video,kernel/drivers/video/*}}/"
                    "nvidia{{,-current}}.ko*",
                    kernel));
  });
  return kernels;
}

bool secure_boot_is_on() {
  return file_text("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")
      .ends_with('\1');
}

bool in_container() {
  return file_exists("/.dockerenv") || file_exists("/run/.containerenv") ||
         file_exists("/.singularity.d") ||
         std::ranges::any_of(
             std::array{"KUBERNETES_SERVICE_HOST", "APPTAINER_CONTAINER", "container"},
             [](const char* name) { return !environment_text(name).empty(); });
}

bool has_nvswitch() {
  return any_file_matches("/dev/nvidia-nvswitch[0-9]*");
}

bool process_is_running(std::string_view name) {
  constexpr size_t k_longest_name = 15;  // the kernel cuts the rest
  return std::ranges::any_of(directory_entries("/proc"), [&](const std::string& pid) {
    return parse_integer<int>(pid) &&
           trim(file_text("/proc/" + pid + "/comm")) == name.substr(0, k_longest_name);
  });
}

Version fabric_manager_version() {
  const Pattern package(R"(Package: nvidia-fabricmanager(?:-\d+)?\nStatus: install ok installed\n)"
                        R"((?:.+\n)*?Version: (?:\d+:)?(?P<it>[\d.]+))");
  return Version::parse(package.extract(file_text("/var/lib/dpkg/status")));
}

}  // namespace gpuseat::diagnose
