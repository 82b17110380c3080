#include "tune/tune.hpp"

#include "handoff/options.hpp"
#include "job/attended.hpp"
#include "prepare/preload.hpp"
#include "tune/trial_runner.hpp"
#include "util/cpus.hpp"
#include "util/output.hpp"
#include "util/text.hpp"

namespace gpuseat::tune {
namespace {

// Each trial adds them to the seat's environment for itself.
Request without_tuning(Settings settings) {
  for (const Setting& setting : setting_table()) {
    if (is_tuning_setting(setting.name)) {
      settings.set(setting, {"none", Source::flag, "tune"});
    }
  }
  return settings.request();
}

// Elsewhere bfloat16 is emulated, and slower than float32.
bool cpu_has_bfloat16() {
  return read_file("/proc/cpuinfo", 8192).value_or("").find("bf16") != std::string::npos;
}

Circumstances circumstances_of(const PreparedJob& job, const Request& request) {
  Circumstances circumstances{
      .request = request, .cpu_has_bfloat16 = cpu_has_bfloat16(), .cores = usable_core_count()};
  circumstances.has_every_cpu = !job.claim && circumstances.cores == allowed_cpus().size();
  if (const std::vector<Device> devices = job.describe_devices(); !devices.empty()) {
    circumstances.tensor_cores = tensor_cores_of(std::ranges::min(devices, {}, tensor_cores_of));
  }
  return circumstances;
}

bool is_python(char** command) {
  const std::string_view name = handoff::base_name(command[0]);
  return name.starts_with("python") || name.ends_with(".py") || name == "torchrun" ||
         name == "accelerate";
}

}  // namespace

Answer tune_command(const Settings& settings, char** command, const Options& options) {
  const Request request = settings.request();
  refuse_if_rank(request, "tune");
  keep_support_files();
  const NoticeSink notice = terminal_notices(request.quiet);
  if (!is_python(command)) {
    notice(
        {{fmt::format("trials keep only Python from changing your files, so whatever {} itself "
                      "writes or deletes really happens",
                      shell_quote(command[0]))}});
  }
  PreparedJob job =
      prepare_attended(Preparation::claim, without_tuning(settings), {.command = command}, notice);

  const Moment deadline = now() + options.budget;
  TrialRunner runner(job, settings, command, options.step_marker);
  Answer answer = find_fastest(circumstances_of(job, request),
                               {.run = std::bind_front(&TrialRunner::run, &runner),
                                .time_left = [deadline] { return deadline - now(); },
                                .tell = [&](const std::string& text) { notice({{text}}); }});
  job.leave_seat();  // its file tells the queue when this user was last served
  return answer;
}

}  // namespace gpuseat::tune
