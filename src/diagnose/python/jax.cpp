#include <fmt/core.h>

#include "diagnose/files.hpp"
#include "diagnose/pattern.hpp"
#include "diagnose/python/framework.hpp"

namespace gpuseat::diagnose {
namespace {

constexpr std::string_view k_jax_test_code = R"(import jax
x = jax.device_put(jax.numpy.ones((1, 1, 8, 8)), jax.devices("gpu")[0])
y = jax.lax.conv(x, x[..., :3, :3], (1, 1), "SAME")[0, 0]
(y @ y).block_until_ready())";

// Of several plugins, the one for the newest CUDA.
std::string plugin_cuda(const PythonEnvironment& environment) {
  const Pattern plugin(R"(^jax_cuda(?P<it>\d+)_(?:plugin|pjrt)$)");
  std::string major;
  for (const auto& [name, distribution] : environment.distributions) {
    major = std::max(major, plugin.extract(name));
  }
  return major;
}

}  // namespace

std::optional<Framework> find_jax(const PythonEnvironment& environment) {
  const Distribution* jaxlib = environment.distribution("jaxlib");
  if (jaxlib == nullptr) {
    return std::nullopt;
  }
  // Before the plugins, jaxlib itself was built for CUDA, with a tag like +cuda12.cudnn89.
  const std::string tagged = Pattern(R"(\+cuda(?P<it>\d+))").extract(jaxlib->version);
  const std::string major = tagged.empty() ? plugin_cuda(environment) : tagged;
  const Version release = Version::parse(jaxlib->version);
  Framework jax{
      .key = "jax",
      .version = jaxlib->version,
      .cuda = Version::parse(major),
      .cudnn = Version::from_digits(Pattern(R"(cudnn(?P<it>\d\d)\b)").extract(jaxlib->version)),
      .compiles_kernels = true,
      .prefers_ptxas_on_path = release < Version{0, 4, 26},
      .test_code = k_jax_test_code};
  if (!jax.cuda) {
    if (environment.find("jaxlib/cuda").empty() || release >= Version{0, 4, 30}) {
      jax.without_cuda = "no jax-cuda plugin is installed";
    }
    return jax;
  }
  const Distribution* plugin = environment.distribution(fmt::format("jax_cuda{}_plugin", major));
  if (plugin != nullptr && Version::parse(plugin->version) != release) {
    jax.mismatch = fmt::format("its plugin jax-cuda{}-plugin is {}", major, plugin->version);
  }
  complete_framework(jax, plugin != nullptr ? plugin : jaxlib);
  const std::string directory = environment.find("jax_plugins/xla_cuda" + major);
  const std::string core = directory.empty() ? environment.find("jaxlib/xla_extension.so")
                                             : directory + "/xla_cuda_plugin.so";
  jax.load = [&environment, jax, directory, core](Loader& loader) {
    if (file_text(directory + "/__init__.py").find("_load_nvidia_libraries") != std::string::npos) {
      preload_wheels(environment, loader);
    }
    if (const SharedLibrary* caller = loader.open(core)) {
      open_toolkit(jax, {"cudart", "cublas", "cufft", "cusparse"}, loader, caller);
    }
  };
  return jax;
}

}  // namespace gpuseat::diagnose
