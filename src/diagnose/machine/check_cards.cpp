#include <fmt/core.h>

#include "diagnose/machine/checks.hpp"
#include "diagnose/machine/cuda_status.hpp"
#include "diagnose/machine/kernel.hpp"
#include "gpu/host.hpp"
#include "util/environment_block.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

bool is_offered(const CardState& card) {
  return card.visible && card.fault.empty();
}

void check_faults(const std::vector<CardState>& cards, Examination& examination) {
  std::vector<std::string> lost;
  std::vector<std::string> forbidden;
  for (const CardState& card : cards) {
    if (card.forbidden) {
      forbidden.push_back(card.index);
    } else if (!card.fault.empty()) {
      lost.push_back(fmt::format("GPU {}: {}.", card.index, card.fault));
    }
  }
  if (!lost.empty()) {
    examination.add_finding("gpu-fell-off-bus", join(lost, " "));
  }
  const std::string evidence =
      fmt::format("You have no permission to use GPU {}.", join(forbidden, ", "));
  if (forbidden.size() == cards.size()) {
    examination.add_finding(
        "no-visible-device", evidence, {},
        {{"Ask the scheduler for a GPU, or for access to the nodes: $ ls -l /dev/nvidia*"}});
  } else if (!forbidden.empty()) {
    examination.add_note("forbidden-card", evidence, "CUDA numbers the others without it.");
  }
}

void check_mask(const std::vector<CardState>& cards, Examination& examination) {
  const auto mask = environment_value("CUDA_VISIBLE_DEVICES");
  const size_t working = std::ranges::count(cards, "", &CardState::fault);
  const size_t visible = std::ranges::count_if(cards, is_offered);
  if (!mask || working == 0) {
    return;
  }
  if (visible == 0) {
    examination.add_finding(
        "no-visible-device",
        fmt::format("CUDA_VISIBLE_DEVICES='{}' leaves none of the machine's {} visible.", *mask,
                    counted(working, "GPU")),
        {},
        {{in_slurm_allocation(EnvironmentBlock::own())
              ? "Ask Slurm for a card with --gres=gpu:1, and leave its mask alone."
              : "Cards are numbered from 0. Correct it, or show them all: $ unset "
                "CUDA_VISIBLE_DEVICES"}});
  } else if (visible < split(*mask, ',').size() && mask->find("MIG-") == std::string_view::npos) {
    examination.add_note(
        "short-mask",
        fmt::format("CUDA_VISIBLE_DEVICES='{}' shows only {}.", *mask, counted(visible, "GPU")),
        "An entry that names no card ends the list.");
  }
}

// A program that does not choose takes the first visible card, so only that one is a fault.
void check_compute_modes(const std::vector<CardState>& cards, Examination& examination) {
  const auto is_closed = [](const CardState& card) {
    return card.prohibited || (!card.owner.empty() && !uses_mps());
  };
  const auto free =
      std::ranges::find_if(cards, [&](auto& card) { return is_offered(card) && !is_closed(card); });
  for (bool first = true; const CardState& card : cards) {
    if (!is_offered(card)) {
      continue;
    }
    const std::string evidence =
        card.prohibited ? fmt::format("GPU {} is in prohibited compute mode.", card.index)
                        : fmt::format("GPU {} is in exclusive mode, and process {} holds it.",
                                      card.index, card.owner);
    if (is_closed(card) && first) {
      std::vector<Fix>& fixes = examination.add_finding("device-busy", evidence).fixes;
      if (free != cards.end()) {
        fixes.front().text = fmt::format("Use another card, such as GPU {}:", free->index);
      }
    } else if (is_closed(card)) {
      examination.add_note("closed-card", evidence, "It refuses new processes.");
    }
    first = false;
  }
}

void check_persistence(const std::vector<CardState>& cards, Examination& examination) {
  std::vector<std::string> without;
  for (const CardState& card : cards) {
    if (!card.persistent) {
      without.push_back(card.index);
    }
  }
  if (!without.empty() && !is_wsl()) {
    examination.add_note(
        "persistence-off", fmt::format("Persistence mode is off on GPU {}.", join(without, ", ")),
        "The driver starts afresh whenever a card has been idle, so each launch can "
        "take seconds. An administrator turns it on with 'sudo nvidia-smi -pm 1', and "
        "keeps it on after a reboot with the nvidia-persistenced service.");
  }
}

void report_fabric(const DriverState& driver, Examination& examination) {
  std::string evidence = "cuInit returns 802 (system not ready).";
  if (has_nvswitch()) {
    evidence += " The machine has NVSwitch.";
  }
  if (!in_container() && !process_is_running("nv-fabricmanager")) {
    evidence += " No nv-fabricmanager process runs.";
  }
  if (const Version package = fabric_manager_version(); package && package != driver.version) {
    evidence += fmt::format(" Fabric Manager is {}, but the driver is {}.", package.text(),
                            driver.version.text());
  }
  examination.add_finding("fabric-manager", evidence);
}

void report_missing_libcuda(Examination& examination) {
  const char* evidence = "NVML works, but the loader finds no libcuda.so.1.";
  if (is_wsl()) {
    examination.add_finding("wsl-no-gpu", evidence);
  } else if (in_container()) {
    examination.add_finding(
        "container-no-gpu", evidence, {},
        {{"Start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility."}});
  } else {
    examination.add_finding(
        "driver-not-loaded", evidence, {},
        {{"Install the CUDA part of driver {driver}: libnvidia-compute, libcuda1 or "
          "nvidia-driver-cuda, by distribution."}});
  }
}

void check_cuda_start(const DriverState& driver, Examination& examination) {
  if (!driver.cuda.status) {
    report_missing_libcuda(examination);
    return;
  }
  const int status = *driver.cuda.status;
  const std::string evidence = fmt::format("NVML lists the cards, but cuInit returns {}.", status);
  if (status == cuda::k_system_not_ready) {
    report_fabric(driver, examination);
  } else if (status == cuda::k_success || !examination.report.findings.empty()) {
    return;
  } else if (status == cuda::k_no_device) {
    examination.add_finding("no-visible-device",
                            evidence + " A card in MIG mode needs an instance.");
  } else if (status == cuda::k_device_unavailable) {
    examination.add_finding("device-busy", evidence);
  } else if (status == cuda::k_ecc_uncorrectable) {
    examination.add_finding("ecc-uncorrectable", evidence);
  } else if (file_exists("/dev/nvidia-uvm") || is_wsl()) {
    examination.add_finding("cuda-unknown-error", evidence);
  } else {
    examination.add_finding("cuda-unknown-error", evidence + " /dev/nvidia-uvm is missing.", {},
                            {{"Load its module and create it: $ sudo nvidia-modprobe -u -c 0"},
                             {"A container gets the node only if it is started afterwards."}});
  }
}

std::string describe_cards(const std::vector<CardState>& cards) {
  std::map<std::string, size_t> counts;
  for (const CardState& card : cards) {
    if (is_offered(card)) {
      ++counts[fmt::format("{} ({})", card.name, card.cc ? card.cc.text() : "unknown")];
    }
  }
  std::vector<std::string> kinds;
  kinds.reserve(counts.size());
  for (const auto& [kind, count] : counts) {
    kinds.push_back(fmt::format("{} x {}", count, kind));
  }
  return kinds.empty() ? "no visible GPU" : join(kinds, ", ");
}

}  // namespace

void check_cards(const DriverState& driver, Examination& examination) {
  examination.known.add("driver", driver.version.text());
  examination.driver_cuda = driver.cuda_version;
  if (driver.cuda_version) {
    examination.known.add("driver_cuda", driver.cuda_version.text());
  }
  for (const CardState& card : driver.cards) {
    if (is_offered(card) && card.cc) {
      examination.cards.push_back(card.cc);
      examination.known.add("cc_list", card.cc.text());
    }
  }
  examination.report.checked.push_back(
      fmt::format("Driver {}{}: {}", driver.version.text(),
                  driver.cuda_version ? ", for CUDA " + driver.cuda_version.text() : "",
                  describe_cards(driver.cards)));

  if (driver.cards.empty()) {
    const char* cause = "no-visible-device";
    if (is_wsl()) {
      cause = "wsl-no-gpu";
    } else if (in_container()) {
      cause = "container-no-gpu";
    }
    examination.add_finding(cause, "The driver works, but finds no GPU.");
    return;
  }
  check_faults(driver.cards, examination);
  check_mask(driver.cards, examination);
  check_cuda_start(driver, examination);
  check_compute_modes(driver.cards, examination);
  check_persistence(driver.cards, examination);
}

}  // namespace gpuseat::diagnose
