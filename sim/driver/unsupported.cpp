// Features that are not simulated. PyTorch will not start unless their symbols exist.
#include "driver/entry.hpp"

namespace sim::driver {

#define SIM_UNSUPPORTED(since, name, ...) \
  SIM_ENTRY(since, name, (__VA_ARGS__)) { \
    return CUDA_ERROR_NOT_SUPPORTED;      \
  }

SIM_UNSUPPORTED(9000, cuLaunchCooperativeKernel, CUfunction, unsigned, unsigned, unsigned, unsigned,
                unsigned, unsigned, unsigned, CUstream, void**)
SIM_UNSUPPORTED(6050, cuLinkAddData_v2, void*, int, void*, size_t, const char*, unsigned, int*,
                void**)
SIM_UNSUPPORTED(5050, cuLinkComplete, void*, void**, size_t*)
SIM_UNSUPPORTED(6050, cuLinkCreate_v2, unsigned, int*, void**, void**)
SIM_UNSUPPORTED(10020, cuMemExportToShareableHandle, void*, CUmemGenericAllocationHandle, int,
                unsigned long long)
SIM_UNSUPPORTED(10020, cuMemImportFromShareableHandle, CUmemGenericAllocationHandle*, void*, int)
SIM_UNSUPPORTED(2000, cuModuleLoad, CUmodule*, const char*)
SIM_UNSUPPORTED(11070, cuStreamWriteValue32_v2, CUstream, CUdeviceptr, unsigned, unsigned)
SIM_UNSUPPORTED(12000, cuTensorMapEncodeTiled, void*, int, unsigned, void*, const uint64_t*,
                const uint64_t*, const unsigned*, const unsigned*, int, int, int, int)

}  // namespace sim::driver
