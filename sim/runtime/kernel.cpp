// Kernels, and the hooks that nvcc compiles into a program. A kernel's handle is its host stub.
#include "runtime/link.hpp"

namespace sim::runtime {
namespace {

// The arguments of <<<...>>>, on their way to the kernel's host stub.
thread_local cudaLaunchConfig_t g_pending_launch;
void* g_fat_binary;

}  // namespace

SIM_EXPORT void** __cudaRegisterFatBinary(void* /*image*/) {
  return &g_fat_binary;
}
SIM_EXPORT void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
SIM_EXPORT void __cudaUnregisterFatBinary(void** /*binary*/) {}
SIM_EXPORT void __cudaRegisterFunction(void** /*binary*/, ...) {}
SIM_EXPORT void __cudaRegisterVar(void** /*binary*/, ...) {}
SIM_EXPORT char __cudaInitModule(void** /*binary*/) {
  return 1;
}

SIM_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                                CUstream stream) {
  g_pending_launch = {grid, block, shared_bytes, stream, nullptr, 0};
  return 0;
}

SIM_EXPORT int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                          CUstream* stream) {
  *grid = g_pending_launch.gridDim;
  *block = g_pending_launch.blockDim;
  *shared_bytes = g_pending_launch.dynamicSmemBytes;
  *stream = g_pending_launch.stream;
  return 0;
}

SIM_EXPORT int cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                size_t shared_bytes, CUstream stream) {
  return forward<"cuLaunchKernel">(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                   static_cast<unsigned>(shared_bytes), stream, arguments, nullptr);
}

SIM_EXPORT int cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* kernel,
                                   void** arguments) {
  return cudaLaunchKernel(kernel, launch->gridDim, launch->blockDim, arguments,
                          launch->dynamicSmemBytes, launch->stream);
}

SIM_EXPORT int cudaGetFuncBySymbol(const void** function, const void* kernel) {
  *function = kernel;
  return note(enter_context());
}

SIM_EXPORT int cudaFuncGetAttributes(cudaFuncAttributes* all, const void* kernel) {
  const auto read = [&](int& field, int attribute) {
    return forward<"cuFuncGetAttribute">(&field, attribute, kernel);
  };
  *all = {};
  read(all->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS);
  read(all->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  read(all->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  read(all->maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  return read(all->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
}

SIM_EXPORT int cudaFuncSetAttribute(const void* kernel, int attribute, int value) {
  return forward<"cuFuncSetAttribute">(kernel, attribute, value);
}

SIM_EXPORT int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                      const void* kernel,
                                                                      int threads, size_t bytes,
                                                                      unsigned flags) {
  return forward<"cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags">(blocks, kernel, threads,
                                                                         bytes, flags);
}

SIM_EXPORT int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                             int threads, size_t bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, bytes, 0);
}

}  // namespace sim::runtime
