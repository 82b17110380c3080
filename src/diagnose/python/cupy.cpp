#include <fmt/core.h>

#include "diagnose/python/framework.hpp"
#include "util/system.hpp"

namespace gpuseat::diagnose {
namespace {

constexpr std::string_view k_cupy_test_code = R"(import cupy
x = cupy.ones((8, 8))
(x @ x).sum().item())";

void load_cupy(const PythonEnvironment& environment, const Framework& cupy, Loader& loader) {
  // From 13 the runtime is linked in, and from 14 it also looks in the wheels and in CUDA_PATH.
  const int release = Version::parse(cupy.version).major();
  if (release >= 14) {
    preload_wheels(environment, loader);
    for (const char* variable : {"CUDA_PATH", "CUDA_HOME"}) {
      loader.open(
          fmt::format("{}/lib64/libnvrtc.so.{}", environment_text(variable), cupy.cuda.major()));
    }
  }
  open_toolkit(cupy, {release < 13 ? "cudart" : "", "nvrtc"}, loader, nullptr);
}

}  // namespace

std::optional<Framework> find_cupy(const PythonEnvironment& environment) {
  constexpr std::string_view k_prefix = "cupy_cuda";
  for (const auto& [name, distribution] : environment.distributions) {
    if (name == "cupy" || name.starts_with(k_prefix)) {
      const std::string tag = name.substr(std::min(k_prefix.size(), name.size()));
      Framework cupy{.key = "cupy",
                     .version = distribution.version,
                     .cuda = tag.ends_with('x') ? Version::parse(tag) : Version::from_digits(tag),
                     .test_code = k_cupy_test_code};
      cupy.load = [&environment, cupy](Loader& loader) { load_cupy(environment, cupy, loader); };
      return cupy;
    }
  }
  return std::nullopt;
}

}  // namespace gpuseat::diagnose
