#include <fmt/core.h>

#include "diagnose/files.hpp"
#include "diagnose/python/checks.hpp"
#include "diagnose/releases.hpp"
#include "util/child.hpp"
#include "util/programs.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

// Why the build cannot run on such a card; empty if it can, or if that is not known.
std::string lack_of_code(const Framework& framework, const Version& cc) {
  if (!framework.machine_code.empty()) {
    const bool runs =
        std::ranges::any_of(framework.machine_code,
                            [&](auto& code) { return code.major() == cc.major() && code <= cc; }) ||
        std::ranges::any_of(framework.ptx, [&](const Version& code) { return code <= cc; });
    return runs ? ""
                : fmt::format("has code only for {} to {}",
                              std::ranges::min(framework.machine_code).text(),
                              std::ranges::max(framework.machine_code).text());
  }
  if (cc < framework.cc_min) {
    return fmt::format("needs {} or more", framework.cc_min.text());
  }
  if (!framework.compiles_kernels && framework.cc_max && cc.major() > framework.cc_max.major()) {
    return fmt::format("has code only up to {}", framework.cc_max.text());
  }
  return cuda_dropped_card({.cards = {cc}}, framework.cuda)
             ? fmt::format("uses CUDA {}, which dropped it", framework.cuda.major())
             : "";
}

void check_code(const FrameworkCheck& check) {
  for (const Version& cc : check.examination.cards) {
    if (const std::string lack = lack_of_code(check.framework, cc); !lack.empty()) {
      check.add_finding("no-kernel-image",
                        fmt::format("A card has compute capability {}, and {} {}.", cc.text(),
                                    check.name(), lack),
                        {{"cc_list", cc.text()}});
      return;
    }
  }
}

void check_ptxas(const FrameworkCheck& check) {
  const Framework& framework = check.framework;
  std::string own;
  for (const std::string& file : check.environment.wheel_files("bin")) {
    if (name_of(file) == "ptxas") {
      own = file;
    }
  }
  // Later releases look in the wheel first, and pass over a ptxas that is too old.
  const std::string path =
      framework.prefers_ptxas_on_path ? find_program("ptxas").value_or("") : "";
  if (path.empty() || !framework.ptxas_min) {
    return;
  }
  const Version version = Version::parse(
      Pattern(R"(release (?P<it>[\d.]+))")
          .extract(run_program({path, "--version"}, check.examination.time_limit).output));
  if (!version || version >= framework.ptxas_min) {
    return;
  }
  const std::string evidence =
      fmt::format("PATH leads to {}, of CUDA {}, and {} needs {} or later.", path, version.text(),
                  check.name(), framework.ptxas_min.text());
  if (own.empty()) {
    check.add_finding("ptxas-too-old", evidence);
  } else {
    check.add_finding("ptxas-too-old", evidence, {{"directory", shell_quote(directory_of(own))}},
                      {{"Put the environment's own first: $ export PATH={directory}:$PATH"}});
  }
}

}  // namespace

std::string FrameworkCheck::name() const {
  return std::string(trim(fmt::format("{} {}", framework_name(framework.key), framework.version)));
}

Clues FrameworkCheck::clues() const {
  Clues clues{{"framework", framework.key},
              {"python", environment.version.text()},
              {"pip", shell_quote(environment.executable) + " -m pip"}};
  if (framework.cuda) {
    clues.add("cuda", framework.cuda.text());
  }
  if (framework.cudnn) {
    clues.add("cudnn_needed", framework.cudnn.text());
  }
  return clues;
}

void FrameworkCheck::add_finding(std::string_view cause, std::string evidence, Clues more,
                                 const std::vector<FixWordings>& fixes) const {
  more.add(clues());
  examination.add_finding(cause, std::move(evidence), std::move(more), fixes);
}

void check_build(const FrameworkCheck& check) {
  const Framework& framework = check.framework;
  const Version& driver_cuda = check.examination.driver_cuda;
  if (!framework.without_cuda.empty()) {
    check.add_finding("cpu-only-build", fmt::format("{} is for the CPU only: {}.", check.name(),
                                                    framework.without_cuda));
    return;
  }
  if (driver_cuda && framework.cuda && !driver_runs(driver_cuda, framework.cuda)) {
    check.add_finding("driver-too-old",
                      fmt::format("{} was built for CUDA {}, and driver {} is for CUDA {}.",
                                  check.name(), framework.cuda.text(),
                                  check.examination.known.get("driver"), driver_cuda.text()));
  }
  check_code(check);
  if (!framework.mismatch.empty()) {
    check.add_finding(
        "cuda-build-mismatch",
        fmt::format("{} is for CUDA {}, but {}.", check.name(), framework.cuda.text(),
                    framework.mismatch),
        {}, {{"Reinstall the two with one command, from one source, so that they match."}});
  }
  check_ptxas(check);
}

}  // namespace gpuseat::diagnose
