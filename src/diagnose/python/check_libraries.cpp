#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <unordered_set>

#include "diagnose/files.hpp"
#include "diagnose/python/checks.hpp"
#include "diagnose/tables.hpp"
#include "util/child.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

// The start of a library's name after "lib", and of its functions' names. Longer ones come first.
constexpr std::pair<std::string_view, std::string_view> k_families[] = {
    {"cudart", "cuda"},           {"cublasLt", "cublasLt"},
    {"cublas", "cublas"},         {"cudnn", "cudnn"},
    {"cufft", "cufft"},           {"curand", "curand"},
    {"cusolver", "cusolver"},     {"cusparseLt", "cusparseLt"},
    {"cusparse", "cusparse"},     {"nvrtc", "nvrtc"},
    {"nvJitLink", "__nvJitLink"}, {"nvJitLink", "nvJitLink"},
    {"cupti", "cupti"},           {"nccl", "nccl"},
    {"cufile", "cuFile"},         {"nvshmem_host", "nvshmem"}};

bool is_cuda_library(std::string_view name) {
  return name.starts_with("lib") && std::ranges::any_of(k_families, [&](const auto& family) {
           return name.substr(3).starts_with(family.first);
         });
}

// The loaded library that ought to define a symbol; null if it is none of CUDA's.
const SharedLibrary* provider_of(std::string_view symbol, const Loader& loader) {
  for (const auto& [stem, prefix] : k_families) {
    if (symbol.starts_with(prefix)) {
      const std::string start = fmt::format("lib{}.so", stem);
      const auto found = std::ranges::find_if(loader.libraries(), [&](const auto& library) {
        return name_of(library.path).starts_with(start);
      });
      return found != loader.libraries().end() ? &*found : nullptr;
    }
  }
  return nullptr;
}

// Where a library lies that the loader would not find; empty if nowhere.
std::string directory_holding(const std::string& name, const PythonEnvironment& environment) {
  std::vector<std::string> places = environment.wheel_files("lib");
  places.push_back(directory_of(directory_of(environment.executable)) + "/lib/" + name);
  for (const std::string& toolkit : directory_entries("/usr/local")) {
    if (toolkit.starts_with("cuda")) {
      places.push_back(fmt::format("/usr/local/{}/lib64/{}", toolkit, name));
    }
  }
  const auto found = std::ranges::find_if(
      places, [&](const std::string& path) { return name_of(path) == name && file_exists(path); });
  return found != places.end() ? directory_of(*found) : "";
}

FixWordings put_first(std::string_view what) {
  return {
      fmt::format("Put {} on the loader's path: $ export "
                  "LD_LIBRARY_PATH={{directories}}:$LD_LIBRARY_PATH",
                  what)};
}

// `first`, then the cause's own fixes, except those that say to run doctor or to change
// LD_LIBRARY_PATH: doctor has run, and `first` gives the exact path.
std::vector<FixWordings> fixes_after(FixWordings first, std::string_view cause) {
  std::vector<FixWordings> fixes = rules().cause(cause).fixes;
  std::erase_if(fixes, [](const FixWordings& fix) {
    return fix[0].ends_with("gpuseat doctor") ||
           fix[0].find("LD_LIBRARY_PATH") != std::string::npos;
  });
  fixes.insert(fixes.begin(), std::move(first));
  return fixes;
}

bool check_missing(const FrameworkCheck& check, const Loader& loader) {
  Clues clues;
  Clues directories;
  bool all_installed = true;
  for (const std::string& name : loader.missing()) {
    if (is_cuda_library(name) && loader.loaded(name) == nullptr) {
      clues.add("library_list", name);
      const std::string directory = directory_holding(name, check.environment);
      all_installed = all_installed && !directory.empty();
      directories.add("directory_list", directory);
    }
  }
  const auto names = clues.all("library_list");
  if (names.empty()) {
    return false;
  }
  const bool only_cudnn =
      std::ranges::all_of(names, [](auto& n) { return n.starts_with("libcudnn"); });
  const char* cause = only_cudnn ? "cudnn-missing" : "cuda-library-missing";
  const std::string evidence =
      fmt::format("{} needs {}, which the loader does not find", check.name(), join(names, ", "));
  if (all_installed) {
    const std::string path = join(directories.all("directory_list"), ":");
    check.add_finding(cause, fmt::format("{}: it does not look in {}.", evidence, path),
                      {{"directories", shell_quote(path)}}, {put_first("what is installed")});
    return true;
  }
  if (only_cudnn) {
    clues.add("cudnn_major", names[0].substr(names[0].rfind('.') + 1));
  }
  std::vector<FixWordings> fixes = {
      rules().cause(cause).fixes[0],
      {"Then check again: the new files may lie off the loader's path."}};
  check.add_finding(cause, evidence + ".", clues, fixes);
  return true;
}

// Clues that name the environment's own copy of a library, if the loader picked another.
Clues own_copy(const FrameworkCheck& check, const SharedLibrary& picked) {
  const std::string directory = directory_holding(name_of(picked.path), check.environment);
  const bool hidden = !directory.empty() && !directory.starts_with("/usr/local/cuda") &&
                      real_path(directory) != real_path(directory_of(picked.path));
  return hidden ? Clues{{"directories", shell_quote(directory)}} : Clues();
}

void check_symbols(const FrameworkCheck& check, const Loader& loader) {
  std::map<const SharedLibrary*, std::unordered_set<std::string_view>> exports;
  const auto defines = [&](const SharedLibrary& library, std::string_view symbol) {
    const auto [known, is_new] = exports.try_emplace(&library);
    if (is_new) {
      for (const std::string_view name : library.elf.exports()) {
        // Only C names are asked for, and some libraries export 100,000 of C++.
        if (!name.starts_with("_Z")) {
          known->second.insert(name);
        }
      }
    }
    return known->second.contains(symbol);
  };
  for (const SharedLibrary& library : loader.libraries()) {
    for (const std::string_view symbol : library.elf.imports()) {
      const SharedLibrary* provider = provider_of(symbol, loader);
      if (provider != nullptr && !defines(*provider, symbol) &&
          std::ranges::none_of(loader.libraries(),
                               [&](auto& any) { return defines(any, symbol); })) {
        check.add_finding(
            "library-symbol-conflict",
            fmt::format("{}'s {} needs {}, which {} lacks.", check.name(), name_of(library.path),
                        symbol, real_path(provider->path)),
            own_copy(check, *provider),
            fixes_after(put_first("the environment's own copy first"), "library-symbol-conflict"));
        return;
      }
    }
  }
}

Version cudnn_version(const FrameworkCheck& check, const SharedLibrary& cudnn) {
  const std::string path = real_path(cudnn.path);
  if (const std::string named = Pattern(R"(\.so\.(?P<it>\d+\.[\d.]+)$)").extract(path);
      !named.empty()) {
    return Version::parse(named);
  }
  // A wheel's file has only the major version in its name, and its header beside it.
  const std::string header = file_text(directory_of(path) + "/../include/cudnn_version.h");
  const auto defined = [&](std::string_view part) {
    return Pattern(fmt::format(R"(#define CUDNN_{} +(?P<it>\d+))", part)).extract(header);
  };
  if (path.find("/nvidia/") != std::string::npos && !header.empty()) {
    return Version::parse(
        fmt::format("{}.{}.{}", defined("MAJOR"), defined("MINOR"), defined("PATCHLEVEL")));
  }
  const ChildResult asked = run_child(
      [&] {
        void* library = dlopen(path.c_str(), RTLD_LAZY);
        void* symbol = library != nullptr ? dlsym(library, "cudnnGetVersion") : nullptr;
        if (symbol == nullptr) {
          return 1;
        }
        const size_t code = reinterpret_cast<size_t (*)()>(symbol)();
        return write_all(STDOUT_FILENO, std::to_string(code)) ? 0 : 1;
      },
      check.examination.time_limit);
  return Version::parse_cudnn(asked.output);
}

Version check_cudnn(const FrameworkCheck& check, const Loader& loader) {
  const Version& needed = check.framework.cudnn;
  const SharedLibrary* cudnn = loader.loaded(fmt::format("libcudnn.so.{}", needed.major()));
  if (cudnn == nullptr) {
    return {};
  }
  Version found = cudnn_version(check, *cudnn);
  if (!found) {
    return found;
  }
  const std::string picked =
      fmt::format("the loader picks cuDNN {} ({})", found.text(), real_path(cudnn->path));
  Clues clues = own_copy(check, *cudnn);
  const auto fixes =
      fixes_after(put_first("the environment's own copy first"), "cudnn-version-mismatch");
  if (!cudnn_fits(found, needed) || (check.framework.key == "jax" && found == Version{9, 10, 0})) {
    clues.add("cudnn_found", found.text());
    check.add_finding(
        "cudnn-version-mismatch",
        fmt::format("{} was built with cuDNN {}, but {}.", check.name(), needed.text(), picked),
        clues, fixes);
    return found;
  }
  for (const Version& cc : check.examination.cards) {
    const Architecture* card = find_architecture(cc);
    if (card != nullptr && card->cudnn_dropped && found >= card->cudnn_dropped &&
        needed < card->cudnn_dropped) {
      check.add_finding("no-kernel-image",
                        fmt::format("For {}, {}, which dropped compute capability {}.",
                                    check.name(), picked, cc.text()),
                        {},
                        {{"Install one that has the card: $ {pip} install {cudnn_requirement}"}});
      break;
    }
  }
  return found;
}

}  // namespace

Version check_libraries(const FrameworkCheck& check) {
  if (!check.framework.load) {
    return {};
  }
  Loader loader(check.environment.executable);
  check.framework.load(loader);
  Version cudnn = check_cudnn(check, loader);
  if (!check_missing(check, loader)) {
    check_symbols(check, loader);
  }
  return cudnn;
}

}  // namespace gpuseat::diagnose
