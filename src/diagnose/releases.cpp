#include "diagnose/releases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace gpuseat::diagnose {
namespace {

// The first cuDNN that dropped one of the cards. If they are unknown, it assumes compute capability
// 5.0, the oldest that cuDNN 9 supported.
Version cudnn_ceiling(const Setup& setup) {
  const Architecture* oldest =
      find_architecture(setup.cards.empty() ? Version{5, 0} : std::ranges::min(setup.cards));
  return oldest != nullptr ? oldest->cudnn_dropped : Version();
}

bool has_code_for(const Build& build, const Version& cc) {
  if (cc < build.cc_min) {
    return false;
  }
  if (build.cc_max) {
    return cc.major() <= build.cc_max.major();  // code for X.0 runs on every X.y
  }
  const Architecture* family = find_architecture({cc.major(), 0});
  return family != nullptr ? build.cuda >= family->cuda_first : cc < architectures().back().cc;
}

bool suits(const Setup& setup, const Build& build) {
  const Version ceiling = setup.cards.empty() ? Version() : cudnn_ceiling(setup);
  return build.framework == setup.framework && (!ceiling || build.cudnn < ceiling) &&
         (!setup.driver_cuda || driver_runs(setup.driver_cuda, build.cuda)) &&
         !cuda_dropped_card(setup, build.cuda) &&
         std::ranges::all_of(setup.cards,
                             [&](const Version& cc) { return has_code_for(build, cc); });
}

bool suits_python(const Setup& setup, const Build& build) {
  return !setup.python || build.runs_python(setup.python);
}

std::string requirement(const Setup& setup, const Build& build, Libraries libraries) {
  const bool bring = libraries == Libraries::bring;
  const std::string& version = build.last.text();
  if (build.framework == "torch") {
    return fmt::format("'torch=={}.*'", version);
  }
  std::string text;
  if (build.framework == "jax") {
    text = fmt::format("'jax[cuda{}{}]=={}'", build.cuda.major(), bring ? "" : "-local", version);
  } else {
    const bool has_extra = build.last >= Version{2, 14};
    std::string_view suffix;
    if (build.last < Version{2, 1}) {
      suffix = "-gpu";
    } else if (bring && has_extra) {
      suffix = "[and-cuda]";
    }
    text = fmt::format("'tensorflow{}=={}.*'", suffix, version);
  }
  // JAX and TensorFlow accept any later cuDNN 9, and pip would take one that has dropped the card.
  if (bring && build.cudnn.major() >= 9 && cudnn_ceiling(setup) > build.cudnn &&
      !setup.cards.empty()) {
    text += " " + cudnn_requirement(setup, build.cudnn, build.cuda.major());
  }
  return text;
}

}  // namespace

std::string_view framework_name(std::string_view framework) {
  constexpr std::pair<std::string_view, std::string_view> k_names[] = {
      {"torch", "PyTorch"}, {"tensorflow", "TensorFlow"}, {"jax", "JAX"}, {"cupy", "CuPy"}};
  for (const auto& [key, name] : k_names) {
    if (key == framework) {
      return name;
    }
  }
  return "the framework";
}

bool cuda_dropped_card(const Setup& setup, const Version& cuda) {
  return std::ranges::any_of(setup.cards, [&](const Version& cc) {
    const Architecture* architecture = find_architecture(cc);
    return architecture != nullptr && architecture->cuda_last &&
           cuda.major() > architecture->cuda_last.major();
  });
}

const Build* choose_build(const Setup& setup, const std::function<bool(const Build&)>& wanted) {
  const auto preference = [&](const Build& build) {
    // With the cards unknown, prefer a release's build for the older CUDA: it supports older cards.
    return std::tuple(suits_python(setup, build), build.is_default, build.last,
                      setup.cards.empty() ? -build.cuda.major() : build.cuda.major());
  };
  const Build* best = nullptr;
  for (const Build& build : builds()) {
    if (suits(setup, build) && wanted(build) &&
        (best == nullptr || preference(build) >= preference(*best))) {
      best = &build;
    }
  }
  return best;
}

const Build* newest_build(const Setup& setup) {
  const Build* newest = nullptr;
  for (const Build& build : builds()) {
    if (suits(setup, build) && suits_python(setup, build)) {
      newest = &build;
    }
  }
  return newest;
}

std::string describe_install(const Setup& setup, const Build& build, Libraries libraries) {
  std::string text =
      fmt::format("{} {}, built for CUDA {} and cuDNN {}", framework_name(build.framework),
                  build.last.text(), build.cuda.text(), build.cudnn.text());
  if (setup.cards.empty()) {
    text += fmt::format(", for compute capability {} or more", build.cc_min.text());
  }
  const auto drivers = std::ranges::find(cuda_drivers(), build.cuda, &CudaDriver::cuda);
  if (!setup.driver_cuda && drivers != cuda_drivers().end()) {
    text += fmt::format(", with driver {} or later", drivers->oldest_driver.major());
  }
  text += ".";
  const std::string range =
      fmt::format("Python {} to {}", build.python_min.text(), build.python_max.text());
  std::string pip = setup.pip;
  if (!setup.python) {
    text += fmt::format(" It needs {}", range);
  } else if (build.runs_python(setup.python)) {
    text += fmt::format(" This Python, {}, can run it", setup.python.series().text());
  } else {
    text += fmt::format(" It needs {}, and this is {}, so it takes a new environment", range,
                        setup.python.series().text());
    pip = fmt::format("python{} -m venv gpu-env && gpu-env/bin/pip", build.python_max.text());
  }
  if (!build.is_default) {
    return text + fmt::format(". Take its build for CUDA {}.{} from the makers' own package index.",
                              build.cuda.major(), build.cuda.minor());
  }
  // pip would otherwise keep another build of the same release.
  const bool replace = build.framework == "torch" && pip == setup.pip;
  return text + fmt::format(": $ {} install {}{}", pip, replace ? "--force-reinstall " : "",
                            requirement(setup, build, libraries));
}

std::string cudnn_requirement(const Setup& setup, const Version& needed, int cuda_major) {
  Version ceiling{needed.major() + 1};
  const Version dropped = cudnn_ceiling(setup);
  if (dropped && needed < dropped && cuda_major < 13) {
    ceiling = std::min(ceiling, dropped);
  } else if (dropped && !setup.cards.empty()) {
    return "";
  }
  return fmt::format("'nvidia-cudnn-cu{}>={},<{}'", cuda_major, needed.series().text(),
                     ceiling.text());
}

}  // namespace gpuseat::diagnose
