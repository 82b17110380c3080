// Arrays. Rows are padded, so they take more than their elements do. The handle is the address.
#include <algorithm>
#include <bit>

#include "driver/context.hpp"

namespace sim::driver {
namespace {

constexpr uint64_t k_row_alignment = 512;
constexpr size_t k_largest_extent = 1 << 17;

uint64_t channel_bytes(int format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      throw CUDA_ERROR_INVALID_VALUE;
  }
}

uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  require(shape.NumChannels == 1 || shape.NumChannels == 2 || shape.NumChannels == 4);
  const bool layered = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  const size_t longest = std::max({shape.Width, shape.Height, layered ? 0 : shape.Depth});
  require(shape.Width != 0 && std::max(longest, shape.Depth) <= k_largest_extent);
  uint64_t bytes = 0;
  for (unsigned level = 0; level < std::clamp<size_t>(levels, 1, std::bit_width(longest));
       ++level) {
    const auto halved = [&](size_t extent) { return std::max<size_t>(1, extent >> level); };
    const uint64_t row = halved(shape.Width) * shape.NumChannels * channel_bytes(shape.Format);
    bytes += round_up(row, k_row_alignment) * halved(shape.Height) *
             (layered ? std::max<size_t>(1, shape.Depth) : halved(shape.Depth));
  }
  return bytes;
}

template <typename Handle>
void create_array(Handle* handle, const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  require(handle != nullptr);
  const uint64_t bytes = array_bytes(shape, levels);
  const bool unbacked = (shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0;
  Context& context = current_context();
  *handle = reinterpret_cast<Handle>(unbacked ? context.sparse_arrays.allocate(1)
                                              : context.arrays.allocate(bytes));
}

CUresult destroy_array(const void* handle) {
  return call([&] {
    const Allocation allocation = allocation_at(reinterpret_cast<CUdeviceptr>(handle));
    require(allocation.heap->use() == Use::array || allocation.heap->use() == Use::sparse_array,
            CUDA_ERROR_INVALID_HANDLE);
    allocation.heap->release(allocation.start);
  });
}

}  // namespace

SIM_ENTRY(3020, cuArrayCreate_v2, (CUarray * array, const CUDA_ARRAY_DESCRIPTOR* shape)) {
  return call([&] {
    const auto& [width, height, format, channels] = at(shape);
    create_array(array, {width, height, 0, format, channels, 0}, 1);
  });
}

SIM_ENTRY(3020, cuArray3DCreate_v2, (CUarray * array, const CUDA_ARRAY3D_DESCRIPTOR* shape)) {
  return call([&] { create_array(array, at(shape), 1); });
}

SIM_ENTRY(5000, cuMipmappedArrayCreate,
          (CUmipmappedArray * array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels)) {
  return call([&] { create_array(array, at(shape), levels); });
}

SIM_ENTRY(2000, cuArrayDestroy, (CUarray array)) {
  return destroy_array(array);
}

SIM_ENTRY(5000, cuMipmappedArrayDestroy, (CUmipmappedArray array)) {
  return destroy_array(array);
}

}  // namespace sim::driver
