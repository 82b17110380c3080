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

void add_startup_hook(const TuningContext& context, Environment& environment) {
  const Request& request = context.request;
  if (!context.support_directory.empty()) {
    environment.put_first("PYTHONPATH", context.support_directory + "/python");
    if (request.quiet) {
      environment.set("GPUSEAT_HOOK_QUIET", "1");
    } else {
      environment.unset("GPUSEAT_HOOK_QUIET");
    }
  } else if (request.precision || request.deterministic) {
    context.listener.remark(
        "only variables are set: without the Python start-up hook, Keras's policy and PyTorch's "
        "and TensorFlow's own switches stay as they are");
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
  if (context.request.tune || context.request.precision || context.request.deterministic) {
    add_startup_hook(context, environment);
  }
  defaults.hand_down();
}

}  // namespace gpuseat
