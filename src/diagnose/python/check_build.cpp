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

void check_code(const Subject& subject) {
  for (const Version& cc : subject.examination.cards) {
    if (const std::string lack = lack_of_code(subject.framework, cc); !lack.empty()) {
      subject.find("no-kernel-image",
                   fmt::format("A card has compute capability {}, and {} {}.", cc.text(),
                               subject.name(), lack),
                   {{"cc_list", cc.text()}});
      return;
    }
  }
}

void check_ptxas(const Subject& subject) {
  const Framework& framework = subject.framework;
  std::string own;
  for (const std::string& file : subject.environment.wheel_files("bin")) {
    own = name_of(file) == "ptxas" ? file : own;
  }
  // Later releases look in the wheel first, and pass over a ptxas that is too old.
  const std::string path =
      framework.prefers_ptxas_on_path ? find_program("ptxas").value_or("") : "";
  if (path.empty() || !framework.ptxas_min) {
    return;
  }
  const Version version = Version::parse(
      Pattern(R"(release (?P<it>[\d.]+))")
          .extract(run_program({path, "--version"}, subject.examination.time_limit).output));
  if (!version || version >= framework.ptxas_min) {
    return;
  }
  const std::string evidence =
      fmt::format("PATH leads to {}, of CUDA {}, and {} needs {} or later.", path, version.text(),
                  subject.name(), framework.ptxas_min.text());
  if (own.empty()) {
    subject.find("ptxas-too-old", evidence);
  } else {
    subject.find("ptxas-too-old", evidence, {{"directory", shell_quote(directory_of(own))}},
                 {{"Put the environment's own first: $ export PATH={directory}:$PATH"}});
  }
}

}  // namespace

std::string Subject::name() const {
  return std::string(trim(fmt::format("{} {}", framework_name(framework.key), framework.version)));
}

Clues Subject::clues() const {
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

void Subject::find(std::string_view cause, std::string evidence, Clues more,
                   const std::vector<FixWordings>& fixes) const {
  more.add(clues());
  examination.find(cause, std::move(evidence), std::move(more), fixes);
}

void check_build(const Subject& subject) {
  const Framework& framework = subject.framework;
  const Version& driver_cuda = subject.examination.driver_cuda;
  if (!framework.without_cuda.empty()) {
    subject.find("cpu-only-build", fmt::format("{} is for the CPU only: {}.", subject.name(),
                                               framework.without_cuda));
    return;
  }
  if (driver_cuda && framework.cuda && !driver_runs(driver_cuda, framework.cuda)) {
    subject.find("driver-too-old",
                 fmt::format("{} was built for CUDA {}, and driver {} is for CUDA {}.",
                             subject.name(), framework.cuda.text(),
                             subject.examination.known.get("driver"), driver_cuda.text()));
  }
  check_code(subject);
  if (!framework.mismatch.empty()) {
    subject.find("cuda-build-mismatch",
                 fmt::format("{} is for CUDA {}, but {}.", subject.name(), framework.cuda.text(),
                             framework.mismatch),
                 {},
                 {{"Reinstall the two with one command, from one source, so that they match."}});
  }
  check_ptxas(subject);
}

}  // namespace gpuseat::diagnose
