#pragma once

#include <functional>

#include "diagnose/python/environment.hpp"
#include "diagnose/python/loader.hpp"

namespace gpuseat::diagnose {

// An installed framework, as its files describe it. An empty field is unknown.
struct Framework {
  std::string key;  // as the tables name it
  std::string version;
  std::string without_cuda;  // for a CPU-only build, what shows it
  std::string mismatch;      // a companion package that was built for another CUDA or release
  Version cuda, cudnn;
  std::vector<Version> machine_code, ptx;  // the compute capabilities that it was compiled for
  Version cc_min, cc_max;                  // the table's, where its files do not list them
  bool compiles_kernels = false;           // as it runs, with ptxas
  bool prefers_ptxas_on_path = false;
  Version ptxas_min;

  // Opens libraries as its import and first use of a GPU do.
  std::function<void(Loader&)> load;
  // A small operation on the GPU, in Python.
  std::string_view test_code;
};

std::optional<Framework> find_torch(const PythonEnvironment& environment);
std::optional<Framework> find_tensorflow(const PythonEnvironment& environment);
std::optional<Framework> find_jax(const PythonEnvironment& environment);
std::optional<Framework> find_cupy(const PythonEnvironment& environment);

// The functions below are shared by those four.

// Fills in, from the tables and the package's requirements, what `framework` still lacks.
void complete_framework(Framework& framework, const Distribution* distribution);

// Reads a list such as "sm_80 sm_90 compute_90".
void read_architectures(Framework& framework, std::string_view list);

// Opens the libraries of NVIDIA's wheels by their paths, so that no search is needed later.
void preload_wheels(const PythonEnvironment& environment, Loader& loader);

// Opens the named toolkit libraries of the framework's CUDA, and its cuDNN.
void open_toolkit(const Framework& framework, std::initializer_list<std::string_view> names,
                  Loader& loader, const SharedLibrary* caller);

}  // namespace gpuseat::diagnose
