// gpuseat-diagnose, which gpuseat runs for explain and doctor. It is a program of its own so that
// no launch pays for loading RE2, zlib and the rules.

#include <unistd.h>

#include <csignal>

#include "cli/arguments.hpp"
#include "cli/json.hpp"
#include "diagnose/doctor.hpp"
#include "diagnose/explain.hpp"
#include "job/diagnosis.hpp"
#include "util/error.hpp"
#include "util/output.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

int show(const Report& report, const cli::Invocation& invocation, std::string_view all_clear) {
  print(invocation.json ? report_json(report) : report_text(report, all_clear));
  return report.findings.empty() ? 0 : 1;
}

int explain(const cli::Invocation& invocation) {
  if (invocation.operands.empty() && isatty(STDIN_FILENO) != 0) {
    say("paste the log, then press Ctrl-D; or name it, as in 'gpuseat explain train.log'");
  }
  Explainer explainer;
  for (const std::string& path :
       invocation.operands.empty() ? std::vector<std::string>{"-"} : invocation.operands) {
    explainer.read_path(path);
  }
  std::optional<Clues> local;
  Report report =
      explainer.report({}, [&] { return local ? *local : local.emplace(local_clues()); });
  if (local && (local->has("cc_list") || local->has("python"))) {
    const auto known = [](const std::string& text) { return text.empty() ? "unknown" : text; };
    report.notes.push_back(
        {"this-machine",
         "The fixes assume these where the log names no card or no Python.",
         {fmt::format("Here, the compute capability is {}, the driver {} and Python {}.",
                      known(join(local->all("cc_list"), ", ")), known(local->get("driver")),
                      known(local->get("python")))}});
  }
  return show(
      report, invocation,
      explainer.saw_text()
          ? "No GPU failure was found. To check this machine, run 'gpuseat doctor'."
          : "The log is empty, so nothing was found. Errors go to standard error: add 2>&1.");
}

int doctor(const cli::Invocation& invocation) {
  DoctorOptions options{invocation.option("python").value_or(""),
                        invocation.option("deep").has_value()};
  if (const auto limit = invocation.option("time-limit")) {
    try {
      options.time_limit = parse_duration(*limit);
    } catch (const Error& error) {
      throw option_error("--time-limit", error);
    }
    if (options.time_limit == Duration::zero()) {
      throw request_error("--time-limit: nothing finishes in no time")
          .with_remedy("write it like 30s");
    }
  }
  return show(examine(options), invocation, "No problem found.");
}

int dispatch(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name == k_cause_request) {
    print(report_json(examine_machine(k_cause_time_limit)));
    return 0;
  }
  if (name != "explain" && name != "doctor") {
    throw Error("this program is a part of gpuseat")
        .with_remedy("run 'gpuseat explain' or 'gpuseat doctor'");
  }
  const cli::Invocation invocation = cli::parse_arguments(
      name == "explain" ? cli::k_explain_command : cli::k_doctor_command, argc - 1, argv + 1);
  if (invocation.json) {
    cli::print_failures_as_json();
  }
  return name == "explain" ? explain(invocation) : doctor(invocation);
}

}  // namespace
}  // namespace gpuseat::diagnose

int main(int argc, char** argv) {
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, a child's exit status would be lost
  gpuseat::fill_closed_streams();
  try {
    return gpuseat::diagnose::dispatch(argc, argv);
  } catch (const std::exception& error) {
    return gpuseat::report_failure(error);
  }
}
