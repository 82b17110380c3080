#include "prepare/tuning/tuning.hpp"

#include <fmt/core.h>

#include "prepare/tuning/numerics.hpp"
#include "prepare/tuning/review.hpp"
#include "prepare/tuning/threads.hpp"
#include "util/trust.hpp"

namespace gpuseat {
namespace {

void tune_for_gpus(Defaults& defaults) {
  defaults.offer("TF_GPU_THREAD_MODE", "gpu_private");
  defaults.offer("CUDA_CACHE_MAXSIZE", std::to_string(4 * k_gib));
  // JAX runs what it finds there, so it is never a directory that others can write.
  if (const auto cache = private_cache("jax")) {
    defaults.offer("JAX_COMPILATION_CACHE_DIR", *cache);
  }
}

void set_switches(const Request& request, Environment& environment) {
  for (const auto& [name, is_on] : {std::pair{"GPUSEAT_HOOK_COMPILE", request.compile},
                                    {"GPUSEAT_HOOK_CHANNELS_LAST", request.channels_last},
                                    {"GPUSEAT_HOOK_FUSED_OPTIMIZER", request.fused_optimizer},
                                    {"GPUSEAT_HOOK_CUDNN_BENCHMARK", request.cudnn_benchmark}}) {
    if (is_on) {
      environment.set(name, "1");
    }
  }
  if (request.loader_workers) {
    environment.set("GPUSEAT_HOOK_LOADER_WORKERS", std::to_string(*request.loader_workers));
  }
}

bool needs_calls(const Request& request) {
  return request.precision || request.deterministic || request.wants_switches();
}

void add_startup_hook(const TuningContext& context, Environment& environment) {
  const Request& request = context.request;
  if (!context.support_directory.empty()) {
    environment.put_first("PYTHONPATH", context.support_directory + "/python");
    if (request.quiet) {
      environment.set("GPUSEAT_HOOK_QUIET", "1");
    } else {
      environment.unset("GPUSEAT_HOOK_QUIET");
    }
  } else if (needs_calls(request)) {
    context.listener.remark(
        "only variables are set: without the Python start-up hook, precision and the frameworks' "
        "own switches stay as they are");
  }
}

}  // namespace

void tune_job(const TuningContext& context, Environment& environment) {
  Defaults defaults(environment);
  choose_numerics(context, defaults, environment);
  // Before --tune's: a pool of another size is no surprise, but other results would be.
  for (const Environment::Overruled& overruled : environment.overruled()) {
    context.listener.remark(fmt::format("keeping your {}={}: {}", overruled.name,
                                        environment.inherited().text(overruled.name),
                                        describe_overruled(overruled)));
  }
  if (context.request.tune) {
    share_cores(context, defaults, environment);
    if (context.claim != nullptr) {
      tune_for_gpus(defaults);
    }
  }
  set_switches(context.request, environment);
  if (context.request.tune || needs_calls(context.request)) {
    add_startup_hook(context, environment);
  }
  defaults.hand_down();
}

}  // namespace gpuseat
