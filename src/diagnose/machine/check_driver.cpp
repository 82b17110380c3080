#include <fmt/core.h>

#include <cerrno>

#include "abi/nvml_api.hpp"
#include "diagnose/files.hpp"
#include "diagnose/machine/checks.hpp"
#include "diagnose/machine/cuda_status.hpp"
#include "diagnose/machine/kernel.hpp"
#include "gpu/host.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

constexpr const char* k_load_module =
    "Load the module, which says why if it cannot: $ sudo modprobe nvidia";

std::string describe_nvml(const DriverState& driver) {
  return driver.nvml.status ? fmt::format("nvmlInit returns {}", *driver.nvml.status)
                            : "the loader finds no libnvidia-ml.so.1";
}

void report_unfinished(const DriverState& driver, Examination& examination) {
  Finding& finding = examination.add_finding(
      "driver-not-loaded",
      driver.crashed ? fmt::format("The driver crashed in {}.", driver.unfinished)
                     : fmt::format("The driver hangs: {} did not finish within {}.",
                                   driver.unfinished, format_duration(examination.time_limit)),
      {},
      {{"Look for the driver's own complaint: $ sudo dmesg | grep NVRM"},
       {"Reboot, and if it happens again, power the machine off and on and reinstall the driver."},
       {"A large machine without persistence mode may only be slow to start: $ gpuseat doctor "
        "--time-limit 2m"}});
  finding.title = "The NVIDIA driver does not answer";
  finding.reason =
      "A card's firmware or the kernel module is stuck, and every GPU program with it.";
}

bool report_stub(const DriverState& driver, Examination& examination) {
  for (const DriverLibrary* library : {&driver.cuda, &driver.nvml}) {
    const bool says_so = library == &driver.cuda && library->status == cuda::k_stub_library;
    const bool in_stubs = library->status != 0 && name_of(directory_of(library->path)) == "stubs";
    if (says_so || in_stubs) {
      examination.add_finding(
          "driver-not-loaded",
          fmt::format("The loader picks {}, the toolkit's stub, in place of the driver's library.",
                      library->path),
          {{"directory", directory_of(library->path)}},
          {{"Take {directory} off LD_LIBRARY_PATH and /etc/ld.so.conf.d: it is only for "
            "linking."}});
      return true;
    }
  }
  return false;
}

bool report_mismatch(const DriverState& driver, Examination& examination) {
  const bool in_nvml = driver.nvml.status == nvml::k_version_mismatch;
  const bool compat = driver.cuda.status == cuda::k_compat_not_supported;
  if (!in_nvml && !compat && driver.cuda.status != cuda::k_system_driver_mismatch) {
    return false;
  }
  const std::string library = real_path((in_nvml ? driver.nvml : driver.cuda).path);
  const std::string version = Pattern(R"(\.so\.(?P<it>\d{3,}\.[\d.]+)$)").extract(library);
  const Version module = loaded_module_version();
  Clues clues;
  if (module && !version.empty()) {
    clues = {{"module", module.text()}, {"libraries", version}};
  }
  const std::string evidence =
      module
          ? fmt::format("The kernel module is {}, but the loader picks {}.", module.text(), library)
          : fmt::format("{} reports a version mismatch with the kernel module.", library);
  if (driver.nvml.status == nvml::k_success) {
    examination.add_finding(
        "driver-library-mismatch", evidence, {{"directory", directory_of(library)}},
        {{"NVML works, so this libcuda is a stray or a cuda-compat that the card "
          "cannot use. Take {directory} off the library path, or remove that file."}});
  } else {
    examination.add_finding("driver-library-mismatch", evidence, clues);
  }
  return true;
}

void report_missing_module(const DriverState& driver, Examination& examination) {
  const auto cards = pci_cards();
  for (const PciCard& card : cards.value_or(std::vector<PciCard>())) {
    if (!card.driver.empty() && card.driver != "nvidia") {
      examination.add_finding(
          "driver-not-loaded",
          fmt::format("The card at {} belongs to the {} driver, not to NVIDIA's.", card.address,
                      card.driver),
          {{"other", card.driver}},
          {{"Keep {other} from loading, rebuild the initial RAM disk, and reboot: $ echo "
            "'blacklist {other}' | sudo tee /etc/modprobe.d/blacklist-{other}.conf"},
           {"If NVIDIA's driver is not installed, install your distribution's package of it."}});
      return;
    }
  }
  const std::vector<std::string> kernels = kernels_with_module();
  const std::string running = running_kernel();
  if (!kernels.empty() && std::ranges::count(kernels, running) == 0) {
    examination.add_finding(
        "driver-not-loaded",
        fmt::format("There is an nvidia module for kernel {}, but none for the running {}.",
                    join(kernels, ", "), running),
        {{"running", shell_quote(running)}, {"other", kernels.back()}},
        {{"Install this kernel's headers, build the module, and reboot: $ sudo dkms autoinstall -k "
          "{running}"},
         {"Or boot kernel {other}."}});
  } else if (!driver.nvml.status && cards && cards->empty()) {
    examination.add_finding(
        "driver-not-loaded", "There is no NVIDIA card on the PCI bus, and no NVIDIA driver.", {},
        {{"Use a machine that has one; on a cluster, ask the scheduler for a GPU."}});
  } else if (!kernels.empty() && secure_boot_is_on()) {
    examination.add_finding(
        "driver-not-loaded",
        "The nvidia kernel module is installed but not loaded, and Secure Boot is on.", {},
        {{k_load_module},
         {"If its key is rejected, enrol the key with mokutil, or turn Secure Boot off."}});
  } else {
    examination.add_finding(
        "driver-not-loaded",
        fmt::format("The NVIDIA driver's kernel module is not loaded ({}).", describe_nvml(driver)),
        {},
        {{driver.nvml.status ? k_load_module
                             : "Install your distribution's NVIDIA driver package, and reboot."},
         {"After a kernel update, install its headers and rebuild the module: $ sudo dkms "
          "autoinstall"}});
  }
}

void report_closed_nodes(Examination& examination) {
  examination.add_finding(
      "no-visible-device", "You have no permission to open /dev/nvidiactl.", {},
      {{"Join the group that owns the nodes, often video, and log in again: $ ls -l "
        "/dev/nvidia*"},
       {"Or have NVreg_DeviceFileMode set to 0666 in /etc/modprobe.d."}});
}

// NVML is missing or does not start. The likely cause differs between WSL, a container and a host.
void report_no_access(const DriverState& driver, Examination& examination) {
  const bool has_module = static_cast<bool>(loaded_module_version());
  const bool blocked =
      driver.control_error == EPERM || driver.nvml.status == nvml::k_operating_system;
  const bool host_lacks_module = driver.nvml.status == nvml::k_driver_not_loaded && !has_module;
  if (is_wsl()) {
    examination.add_finding(
        "wsl-no-gpu", fmt::format("This is WSL, {}{}.", describe_nvml(driver),
                                  file_exists("/dev/dxg") ? "" : ", and there is no /dev/dxg"));
  } else if (in_container() && !host_lacks_module) {
    const bool has_nodes = driver.control_error != ENOENT;
    std::string_view nodes = "has /dev/nvidia* nodes";
    if (!has_nodes) {
      nodes = "has no /dev/nvidia* nodes";
    } else if (blocked) {
      nodes = "may not open its /dev/nvidia* nodes";
    }
    examination.add_finding("container-no-gpu",
                            fmt::format("This container {}, and {}.", nodes, describe_nvml(driver)),
                            has_nodes && driver.nvml.status ? Clues{{"withdrawn", ""}} : Clues());
  } else if (blocked) {
    examination.add_finding("no-visible-device",
                            "A device cgroup blocks this process from the driver.", {},
                            {{"Ask the scheduler for a GPU, as with --gres=gpu:1 under Slurm."}});
  } else if (!has_module) {
    report_missing_module(driver, examination);
  } else {
    examination.add_finding(
        "driver-not-loaded",
        fmt::format("Kernel module {} is loaded, but {}.", loaded_module_version().text(),
                    describe_nvml(driver)),
        {},
        {{driver.control_error == ENOENT && driver.nvml.status
              ? "Create the missing device nodes: $ sudo nvidia-modprobe -u -c 0"
              : "Reinstall the driver's libraries, of the module's version, and run ldconfig."},
         {"Look for the driver's own complaint: $ sudo dmesg | grep NVRM"}});
  }
}

}  // namespace

bool check_driver(const DriverState& driver, Examination& examination) {
  if (!driver.unfinished.empty()) {
    report_unfinished(driver, examination);
    return false;
  }
  if (report_stub(driver, examination) || report_mismatch(driver, examination)) {
    return false;
  }
  if (driver.nvml.status == nvml::k_success) {
    return true;
  }
  if (driver.cuda.status == cuda::k_success) {
    examination.add_note("no-nvml", fmt::format("CUDA starts, but {}.", describe_nvml(driver)),
                         "Programs can use the GPU, but gpuseat and nvidia-smi cannot list it.");
  } else if (driver.control_error == EACCES || driver.nvml.status == nvml::k_no_permission) {
    report_closed_nodes(examination);
  } else {
    report_no_access(driver, examination);
  }
  return false;
}

}  // namespace gpuseat::diagnose
