#include <fmt/core.h>

#include "diagnose/explain.hpp"
#include "diagnose/python/checks.hpp"
#include "util/child.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

// Others may be using the card, so nothing is preallocated. The working directory is taken off the
// import path, as a file such as torch.py there would hide the framework.
constexpr std::string_view k_preamble = R"(import os, sys
sys.path = [path for path in sys.path if path]
os.environ.update(TF_FORCE_GPU_ALLOW_GROWTH="true", XLA_PYTHON_CLIENT_PREALLOCATE="false")
os.environ.update(TF_CPP_MIN_LOG_LEVEL="0")
)";

std::string last_error_line(std::string_view output) {
  const std::vector<std::string_view> lines = split(trim(output), '\n');
  const auto error = std::find_if(lines.rbegin(), lines.rend(), [](std::string_view line) {
    return line.find("Error: ") != std::string_view::npos;
  });
  return std::string((error != lines.rend() ? *error : lines.back()).substr(0, 400));
}

}  // namespace

bool check_by_running(const FrameworkCheck& check, Duration limit) {
  const ChildResult result =
      run_program({check.environment.executable, "-c",
                   fmt::format("{}{}", k_preamble, check.framework.test_code)},
                  limit);
  if (result.status == 0 && !result.timed_out) {
    return true;
  }
  const std::string outcome =
      fmt::format("A small operation in {} {}", check.name(),
                  result.timed_out ? "did not finish within " + format_duration(limit)
                                   : fmt::format("failed with exit status {}", result.status));
  Clues known = check.clues();
  known.add(check.examination.known);
  Explainer explainer;
  explainer.read_text(check.name(), result.output);
  std::vector<Finding> findings = explainer.report(known).findings;
  if (findings.empty()) {
    findings.push_back(
        {"cuda-unknown-error",
         "The framework does not work, for a reason that gpuseat does not know",
         "Its output names none of the known causes.",
         {last_error_line(result.output)},
         {{"Import it yourself, to see all that it prints:",
           fmt::format("{} -c 'import {}'", shell_quote(check.environment.executable),
                       check.framework.key)},
          {"If it was only slow, as when the driver compiles for a new card, raise "
           "--time-limit."}}});
  }
  std::vector<Finding>& reported = check.examination.report.findings;
  for (Finding& finding : findings) {
    if (std::ranges::count(reported, finding.cause, &Finding::cause) == 0) {
      const std::string& said = finding.evidence.text;
      finding.evidence = {fmt::format("{}{}{}", outcome, said.empty() ? "." : ": ", said)};
      reported.push_back(std::move(finding));
    }
  }
  return false;
}

}  // namespace gpuseat::diagnose
