#include "batch/allocators.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "util/system.hpp"
#include "util/units.hpp"

namespace gpuseat::batch {
namespace {

struct Library {
  std::string_view part_of_path;
  Allocator allocator;
};

constexpr Library k_libraries[] = {
    {"/libtensorflow", Allocator::retries_after_refusal},
    {"/jaxlib/", Allocator::retries_after_refusal},
    {"/xla_cuda_plugin", Allocator::retries_after_refusal},
    {"/libc10_cuda.so", Allocator::pool},
    {"/cupy/", Allocator::pool},
    {"/libpaddle", Allocator::pool},
    {"/libmxnet", Allocator::pool},
    {"/libonnxruntime", Allocator::pool},
    {"/librmm", Allocator::pool},
};

}  // namespace

Allocator allocator_of(std::span<const pid_t> processes) {
  Allocator found = Allocator::direct;
  for (const pid_t process : processes) {
    const std::string maps =
        read_file(fmt::format("/proc/{}/maps", process), 4 * k_mib).value_or("");
    for (const Library& library : k_libraries) {
      if (maps.find(library.part_of_path) != std::string::npos) {
        found = std::max(found, library.allocator);
      }
    }
  }
  return found;
}

}  // namespace gpuseat::batch
