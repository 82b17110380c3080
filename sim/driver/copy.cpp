// Copies and fills. A job may fill a card far larger than the host's memory, so large ones that
// involve only the device are skipped, like kernels.
#include <algorithm>
#include <cstring>

#include "driver/stream.hpp"

namespace sim::driver {
namespace {

constexpr size_t k_largest_device_write = 16 * k_mib;

void* host_view(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}

template <typename Work>
CUresult write_memory(void* target, size_t bytes, CUstream stream, Work work) {
  bool now = false;
  const CUresult result = call([&] {
    require(target != nullptr || bytes == 0);
    now = runs_now(stream);
  });
  if (now && bytes != 0) {
    work();
  }
  return result;
}

CUresult copy(void* target, const void* source, size_t bytes, CUstream stream) {
  return write_memory(target, bytes, stream, [&] { std::memmove(target, source, bytes); });
}

template <typename Value>
CUresult fill(CUdeviceptr target, Value value, size_t count, CUstream stream) {
  return write_memory(host_view(target), count, stream, [&] {
    if (count <= k_largest_device_write / sizeof value) {
      std::fill_n(static_cast<Value*>(host_view(target)), count, value);
    }
  });
}

}  // namespace

SIM_STREAM_ENTRY(3020, cuMemcpyHtoDAsync_v2,
                 (CUdeviceptr target, const void* source, size_t bytes, CUstream stream),
                 (target, source, bytes, stream)) {
  return copy(host_view(target), source, bytes, stream);
}

SIM_STREAM_ENTRY(3020, cuMemcpyDtoHAsync_v2,
                 (void* target, CUdeviceptr source, size_t bytes, CUstream stream),
                 (target, source, bytes, stream)) {
  return copy(target, host_view(source), bytes, stream);
}

SIM_STREAM_ENTRY(3020, cuMemcpyDtoDAsync_v2,
                 (CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream),
                 (target, source, bytes, stream)) {
  return copy(host_view(target), host_view(source), bytes > k_largest_device_write ? 0 : bytes,
              stream);
}

SIM_STREAM_ENTRY(4000, cuMemcpyAsync,
                 (CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream),
                 (target, source, bytes, stream)) {
  return copy(host_view(target), host_view(source), bytes, stream);
}

SIM_ENTRY(4000, cuMemcpyPeerAsync,
          (CUdeviceptr target, CUcontext, CUdeviceptr source, CUcontext, size_t bytes,
           CUstream stream)) {
  return cuMemcpyDtoDAsync_v2(target, source, bytes, stream);
}

SIM_ENTRY(3020, cuMemcpyHtoD_v2, (CUdeviceptr target, const void* source, size_t bytes)) {
  return cuMemcpyHtoDAsync_v2(target, source, bytes, nullptr);
}
SIM_SAME(7000, cuMemcpyHtoD_v2_ptds, cuMemcpyHtoD_v2);

SIM_ENTRY(3020, cuMemcpyDtoH_v2, (void* target, CUdeviceptr source, size_t bytes)) {
  return cuMemcpyDtoHAsync_v2(target, source, bytes, nullptr);
}
SIM_SAME(7000, cuMemcpyDtoH_v2_ptds, cuMemcpyDtoH_v2);

SIM_ENTRY(3020, cuMemcpyDtoD_v2, (CUdeviceptr target, CUdeviceptr source, size_t bytes)) {
  return cuMemcpyDtoDAsync_v2(target, source, bytes, nullptr);
}
SIM_SAME(7000, cuMemcpyDtoD_v2_ptds, cuMemcpyDtoD_v2);

SIM_STREAM_ENTRY(3020, cuMemsetD8Async,
                 (CUdeviceptr target, unsigned char value, size_t count, CUstream stream),
                 (target, value, count, stream)) {
  return fill(target, value, count, stream);
}

SIM_STREAM_ENTRY(3020, cuMemsetD32Async,
                 (CUdeviceptr target, unsigned value, size_t count, CUstream stream),
                 (target, value, count, stream)) {
  return fill(target, value, count, stream);
}

SIM_ENTRY(3020, cuMemsetD8_v2, (CUdeviceptr target, unsigned char value, size_t count)) {
  return fill(target, value, count, nullptr);
}
SIM_SAME(7000, cuMemsetD8_v2_ptds, cuMemsetD8_v2);

SIM_ENTRY(3020, cuMemsetD32_v2, (CUdeviceptr target, unsigned value, size_t count)) {
  return fill(target, value, count, nullptr);
}
SIM_SAME(7000, cuMemsetD32_v2_ptds, cuMemsetD32_v2);

}  // namespace sim::driver
