#pragma once

#include <span>

#include "diagnose/version.hpp"

// The compatibility tables. What they do not list is unknown, never incompatible.
namespace gpuseat::diagnose {

// A row of builds.tsv: a range of a framework's releases, built for one CUDA.
struct Build {
  std::string_view framework;
  Version first, last;
  Version python_min, python_max;
  Version cuda, cuda_min, cudnn;
  Version cc_min, cc_max;
  bool is_default;

  bool runs_python(const Version& python) const {
    return python.series() >= python_min && python.series() <= python_max;
  }
};

// A row of architectures.tsv: a compute capability, and the CUDA and cuDNN that support it.
struct Architecture {
  Version cc;
  Version cuda_first, cuda_last, cudnn_dropped;
  std::string_view cards;
};

// A row of drivers.tsv: a CUDA, the driver that came with it, and the oldest that starts it.
struct CudaDriver {
  Version cuda, driver, oldest_driver;
};

// A row of libraries.tsv: one of the toolkit's libraries, and the wheel that has it.
struct CudaLibrary {
  int cuda_major;
  std::string_view name, file, wheel;
};

std::span<const Build> builds();  // oldest first
std::span<const Architecture> architectures();
std::span<const CudaDriver> cuda_drivers();
std::span<const CudaLibrary> cuda_libraries();

const Build* find_build(std::string_view framework, const Version& version, const Version& cuda);
const Architecture* find_architecture(const Version& cc);

// The newest CUDA that a driver was made for.
Version cuda_of_driver(const Version& driver);

// Whether a driver made for `driver_cuda` starts programs built for `cuda`.
bool driver_runs(const Version& driver_cuda, const Version& cuda);

bool cudnn_fits(const Version& found, const Version& needed);

}  // namespace gpuseat::diagnose
