// Modules and kernels. Any image loads, any kernel is found in it, and a launch does nothing.
#include <elf.h>

#include <cstring>
#include <span>
#include <string>

#include "driver/stream.hpp"

struct CUfunc_st {};

struct CUmod_st {
  std::unordered_map<std::string, CUfunc_st> functions;
  std::unordered_map<std::string, std::vector<char>> variables;
};

namespace sim::driver {
namespace {

auto& g_modules = immortal<Registry<CUmod_st, CUDA_ERROR_INVALID_HANDLE>>();

// XLA keeps its constants in a cubin's variables. Their sizes matter; their contents do not.
void read_variables(CUmod_st& module, const char* image) {
  if (std::strncmp(image, ELFMAG, SELFMAG) != 0) {
    return;
  }
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff),
                           header.e_shnum);
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB) {
      continue;
    }
    const char* names = image + sections[table.sh_link].sh_offset;
    const std::span symbols(reinterpret_cast<const Elf64_Sym*>(image + table.sh_offset),
                            table.sh_size / sizeof(Elf64_Sym));
    for (const Elf64_Sym& symbol : symbols) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC && symbol.st_size != 0) {
        module.variables[names + symbol.st_name].resize(symbol.st_size);
      }
    }
  }
}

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
    grow(current_context(), describe(current_context().device).module_bytes);
    *module = g_modules.add();
    read_variables(**module, static_cast<const char*>(image));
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

SIM_ENTRY(3020, cuModuleGetGlobal_v2,
          (CUdeviceptr * address, size_t* bytes, CUmodule module, const char* name)) {
  return call([&] {
    const auto found = g_modules.get(module).variables.find(&at(name));
    require(found != module->variables.end(), CUDA_ERROR_NOT_FOUND);
    give_if_asked(address, reinterpret_cast<CUdeviceptr>(found->second.data()));
    give_if_asked(bytes, found->second.size());
  });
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
