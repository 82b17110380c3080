#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "util/units.hpp"

namespace gpuseat {

// What the start-up hook has seen of one process's training steps. Each process that takes a step
// keeps a file steps-PID.json in the trial's scratch directory, and replaces it whole.
struct StepReport {
  unsigned rank = 0;
  unsigned steps = 0;
  // It has had the steps of its plan and waits to be ended, or it has exited. Until then, the
  // fields below are empty, except those on memory in a trial that runs to its end.
  bool is_final = false;
  bool is_stopped = false;  // it waits to be ended
  std::string framework;    // "torch", "keras", "jax", or empty for gpuseat.step() without one
  // For each step: the seconds from the process's start to its end, the seconds in which it waited
  // for data, and its loss. The last two are empty if they are not known.
  std::vector<double> times;
  std::vector<double> waits;
  std::vector<double> losses;
  // What the job has, for which an option exists: "gpu", "convolutions", "fusable_optimizer",
  // "loader" (one that could take workers), "own_precision", "own_compile".
  std::set<std::string> traits;
  // The most that the framework's tensors took on each of its GPUs, in CUDA's order.
  std::vector<Bytes> tensor_peaks;
  // PyTorch tells how large its pool grew, and TensorFlow and JAX how large theirs may grow.
  std::vector<Bytes> pool_peaks;
  std::vector<Bytes> pool_limits;
  Bytes host_peak = 0;
};

// Lowest rank first. A file that is not a report is left out.
std::vector<StepReport> read_step_reports(const std::string& scratch);

}  // namespace gpuseat
