#include <fmt/core.h>

#include <cstring>

#include "diagnose/files.hpp"
#include "diagnose/pattern.hpp"
#include "diagnose/python/framework.hpp"
#include "util/system.hpp"

namespace gpuseat::diagnose {
namespace {

constexpr std::string_view k_torch_test_code = R"(import torch
x = torch.ones(1, 1, 8, 8, device="cuda")
(torch.nn.functional.conv2d(x, x[..., :3, :3])[0, 0] @ x[0, 0, :6]).sum().item())";

std::string assigned(std::string_view source, std::string_view name) {
  return Pattern(fmt::format(R"((?m)^{}(?:: [^=\n]+)? = ['"]?(?P<it>\d[\w.+]*))", name))
      .extract(source);
}

// The text that torch.cuda.get_arch_list() splits.
std::string architecture_list(const std::string& directory) {
  const auto library = read_library(directory + "/lib/libtorch_python.so");
  const Pattern list(R"(^\x00(?P<it>sm_\d+\w?(?: (?:sm|compute)_\d+\w?)+)\x00)");
  std::string_view rest = library ? library->elf.constants : "";
  while (const void* found = memmem(rest.data(), rest.size(), "\0sm_", 4)) {
    rest.remove_prefix(static_cast<const char*>(found) - rest.data());
    if (std::string text = list.extract(rest.substr(0, 512)); !text.empty()) {
      return text;
    }
    rest.remove_prefix(1);
  }
  return "";
}

std::string companion_mismatch(const PythonEnvironment& environment, const Version& cuda) {
  for (const char* name : {"torchvision", "torchaudio"}) {
    const std::string source = file_text(environment.find(fmt::format("{}/version.py", name)));
    const Version own = Version::from_digits(Pattern(R"(\+cu(?P<it>\d+))").extract(source));
    if (own && own.major() != cuda.major()) {
      return fmt::format("{} was built for CUDA {}", name, own.text());
    }
  }
  return "";
}

void load_torch(const PythonEnvironment& environment, const std::string& directory,
                Loader& loader) {
  const std::string dependencies = directory + "/lib/libtorch_global_deps.so";
  const std::string start_up = file_text(directory + "/__init__.py");
  // From 2.0 it opens the wheels by path if this library fails to load, and from 2.10 always.
  Loader trial(environment.executable);
  const bool fails = trial.open(dependencies) != nullptr && !trial.missing().empty();
  if (fails && start_up.find("_preload_cuda_deps") != std::string::npos) {
    preload_wheels(environment, loader);
  }
  if (file_exists(dependencies)) {
    loader.open(dependencies);
  }
  if (Pattern(R"((?m)^ +_preload_cuda_deps\(\)$)").matches(start_up)) {
    preload_wheels(environment, loader);
  }
  loader.open(directory + "/lib/libtorch_cuda.so");
}

}  // namespace

std::optional<Framework> find_torch(const PythonEnvironment& environment) {
  const std::string file = environment.find("torch/version.py");
  const std::string source = file_text(file);
  Framework torch{.key = "torch",
                  .version = assigned(source, "__version__"),
                  .cuda = Version::parse(assigned(source, "cuda")),
                  .test_code = k_torch_test_code};
  if (torch.version.empty()) {
    return std::nullopt;
  }
  if (!torch.cuda) {
    torch.without_cuda = "its version.py names no CUDA";
    return torch;
  }
  const std::string directory = directory_of(file);
  read_architectures(torch, architecture_list(directory));
  complete_framework(torch, environment.distribution("torch"));
  torch.mismatch = companion_mismatch(environment, torch.cuda);
  torch.load = [&environment, directory](Loader& loader) {
    load_torch(environment, directory, loader);
  };
  return torch;
}

}  // namespace gpuseat::diagnose
