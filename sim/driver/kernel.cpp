// Modules and kernels. Any image loads, any name is found in it, and a launch does nothing.
#include <string>

#include "driver/stream.hpp"

struct CUfunc_st {};

struct CUmod_st {
  std::unordered_map<std::string, CUfunc_st> functions;
};

namespace sim::driver {
namespace {

auto& g_modules = immortal<Registry<CUmod_st, CUDA_ERROR_INVALID_HANDLE>>();

int function_attribute(int attribute) {
  const Device& device = describe(current_context().device);
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return 32;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return 10 * device.cc_major + device.cc_minor;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return 48 << 10;
    default:
      return 0;
  }
}

}  // namespace

SIM_ENTRY(2000, cuModuleLoadData, (CUmodule * module, const void* image)) {
  return call([&] {
    require(module != nullptr && image != nullptr);
    current_context();
    *module = g_modules.add();
  });
}
SIM_SAME(2000, cuModuleLoadFatBinary, cuModuleLoadData);

SIM_ENTRY(2010, cuModuleLoadDataEx,
          (CUmodule * module, const void* image, unsigned, int*, void**)) {
  return cuModuleLoadData(module, image);
}

SIM_ENTRY(2000, cuModuleUnload, (CUmodule module)) {
  return call([&] { g_modules.remove(module); });
}

SIM_ENTRY(2000, cuModuleGetFunction, (CUfunction * function, CUmodule module, const char* name)) {
  return call([&] { at(function) = &g_modules.get(module).functions[&at(name)]; });
}

SIM_ENTRY(2020, cuFuncGetAttribute, (int* value, int attribute, CUfunction)) {
  return call([&] { at(value) = function_attribute(attribute); });
}

SIM_ENTRY(9000, cuFuncSetAttribute, (CUfunction, int /*attribute*/, int /*value*/)) {
  return call([] {});
}

SIM_ENTRY(3000, cuFuncSetCacheConfig, (CUfunction, int /*preference*/)) {
  return call([] {});
}

SIM_ENTRY(7000, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
          (int* blocks, CUfunction, int threads, size_t, unsigned)) {
  return call([&] {
    require(threads > 0);
    at(blocks) = std::min(32, 2048 / threads);
  });
}

SIM_ENTRY(6050, cuOccupancyMaxActiveBlocksPerMultiprocessor,
          (int* blocks, CUfunction function, int threads, size_t bytes)) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, bytes, 0);
}

SIM_ENTRY(4000, cuLaunchKernel,
          (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
           CUstream stream, void**, void**)) {
  return call([&] { runs_now(stream); });
}

SIM_ENTRY(7000, cuLaunchKernel_ptsz,
          (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
           CUstream stream, void**, void**)) {
  return call([&] { runs_now(stream == nullptr ? per_thread_stream_handle() : stream); });
}

SIM_ENTRY(11060, cuLaunchKernelEx, (const CUlaunchConfig* launch, CUfunction, void**, void**)) {
  return call([&] { runs_now(at(launch).hStream); });
}

}  // namespace sim::driver
