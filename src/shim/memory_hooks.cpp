// Plain, pitched and managed memory, arrays, and cuMemCreate.
#include <algorithm>

#include "shim/process_tracker.hpp"

namespace gpuseat::shim {
namespace {

constexpr Bytes k_row_alignment = 512;

// Reserve, call, settle. `allocate` may correct `bytes` once the driver has chosen a layout.
template <typename Allocate>
Status count_memory(const char* call, const Address* address, const Bytes& bytes,
                    Allocate allocate) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return allocate();
  }
  const CurrentContext context = tracker->current_context();
  Reservation reservation =
      tracker->reserve({call, bytes}, context.device, round_up(bytes, k_page_bytes));
  const Status status = reservation.call(allocate);
  if (status == k_success && bytes != 0) {
    const Allocation allocation{round_up(bytes, k_page_bytes), context.handle, nullptr,
                                context.device};
    Bytes added = allocation.bytes;
    if (bytes <= Allocations::k_largest_sharing_a_page) {
      added = tracker->memory.join_page(*address, allocation, tracker->meter);
    } else {
      tracker->memory.add(*address, allocation);
    }
    reservation.settle(static_cast<int64_t>(added));
  }
  return status;
}

Bytes element_bytes(const ArrayShape3d& shape) {
  switch (shape.format) {
    case 0x01:  // 8-bit integers
    case 0x08:
      return shape.channels;
    case 0x02:  // 16-bit integers and half
    case 0x09:
    case 0x10:
      return Bytes{2} * shape.channels;
    case 0x03:  // 32-bit integers and float
    case 0x0a:
    case 0x20:
      return Bytes{4} * shape.channels;
    default:  // no packed, compressed or video format takes more
      return Bytes{2} * std::max(shape.channels, 2U);
  }
}

Bytes array_bytes(const ArrayShape3d& shape, unsigned levels) {
  if ((shape.flags & (k_array_sparse | k_array_deferred_mapping)) != 0) {
    return 0;  // backed by cuMemCreate
  }
  const bool layered = (shape.flags & (k_array_layered | k_array_cubemap)) != 0;
  const size_t longest = std::max({shape.width, shape.height, layered ? 0 : shape.depth});
  Bytes bytes = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 64U) && longest >> level != 0; ++level) {
    const auto extent = [](size_t size, unsigned halvings) {
      return std::max<Bytes>(size >> halvings, 1);
    };
    const Bytes row =
        round_up(product(extent(shape.width, level), element_bytes(shape)), k_row_alignment);
    bytes += product(product(row, extent(shape.height, level)),
                     extent(shape.depth, layered ? 0 : level));
  }
  return round_up(bytes, k_page_bytes);
}

template <typename Create>
Status count_array(const char* call, const Array* array, const ArrayShape3d* shape, unsigned levels,
                   Create create) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr || shape == nullptr) {
    return create();
  }
  const CurrentContext context = tracker->current_context();
  const Allocation allocation{array_bytes(*shape, levels), context.handle, nullptr, context.device};
  Reservation reservation =
      tracker->reserve({call, allocation.bytes}, context.device, allocation.bytes);
  const Status status = reservation.call(create);
  if (status == k_success) {
    tracker->arrays.add(key_of(*array), allocation);
    reservation.settle(static_cast<int64_t>(allocation.bytes));
  }
  return status;
}

template <typename Destroy>
Status destroy_array(Array array, Destroy destroy) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return destroy(array);
  }
  return tracker->release(tracker->arrays, key_of(array), [&] { return destroy(array); });
}

}  // namespace

Status cuMemAlloc_v2(Address* address, size_t bytes) {
  return count_memory(__func__, address, bytes,
                      [&] { return driver::cuMemAlloc_v2(address, bytes); });
}

Status cuMemAllocManaged(Address* address, size_t bytes, unsigned flags) {
  return count_memory(__func__, address, bytes,
                      [&] { return driver::cuMemAllocManaged(address, bytes, flags); });
}

Status cuMemAllocPitch_v2(Address* address, size_t* pitch, size_t width, size_t height,
                          unsigned element) {
  Bytes bytes = product(round_up(width, k_row_alignment), height);
  return count_memory(__func__, address, bytes, [&] {
    const Status status = driver::cuMemAllocPitch_v2(address, pitch, width, height, element);
    if (status == k_success) {
      bytes = product(*pitch, height);
    }
    return status;
  });
}

Status cuMemFree_v2(Address address) {
  const auto free = [&] { return driver::cuMemFree_v2(address); };
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return free();
  }
  return tracker->release(tracker->memory, address, free);
}

Status cuArrayCreate_v2(Array* array, const ArrayShape* shape) {
  const ArrayShape flat = shape != nullptr ? *shape : ArrayShape{};
  const ArrayShape3d full{flat.width, flat.height, 0, flat.format, flat.channels, 0};
  return count_array(__func__, array, &full, 1,
                     [&] { return driver::cuArrayCreate_v2(array, shape); });
}

Status cuArray3DCreate_v2(Array* array, const ArrayShape3d* shape) {
  return count_array(__func__, array, shape, 1,
                     [&] { return driver::cuArray3DCreate_v2(array, shape); });
}

Status cuMipmappedArrayCreate(Array* array, const ArrayShape3d* shape, unsigned levels) {
  return count_array(__func__, array, shape, levels,
                     [&] { return driver::cuMipmappedArrayCreate(array, shape, levels); });
}

Status cuArrayDestroy(Array array) {
  return destroy_array(array, driver::cuArrayDestroy);
}

Status cuMipmappedArrayDestroy(Array array) {
  return destroy_array(array, driver::cuMipmappedArrayDestroy);
}

Status cuMemCreate(PhysicalHandle* handle, size_t size, const PhysicalProperties* properties,
                   Flags64 flags) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr || properties == nullptr) {
    return driver::cuMemCreate(handle, size, properties, flags);
  }
  const Ordinal device = device_at(properties->location);
  const Bytes bytes = round_up(size, k_page_bytes);
  Reservation reservation = tracker->reserve({__func__, size}, device, bytes);
  const Status status =
      reservation.call([&] { return driver::cuMemCreate(handle, size, properties, flags); });
  if (status == k_success) {
    reservation.settle(static_cast<int64_t>(bytes));
    tracker->physical.record(*handle, device, bytes);
  }
  return status;
}

Status cuMemRelease(PhysicalHandle handle) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return driver::cuMemRelease(handle);
  }
  return tracker->physical.release(handle, tracker->meter);
}

Status cuMemRetainAllocationHandle(PhysicalHandle* handle, void* address) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return driver::cuMemRetainAllocationHandle(handle, address);
  }
  return tracker->physical.retain(handle, address);
}

Status cuMemMap(Address address, size_t size, size_t offset, PhysicalHandle handle, Flags64 flags) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return driver::cuMemMap(address, size, offset, handle, flags);
  }
  return tracker->physical.map(address, size, offset, handle, flags, tracker->meter);
}

Status cuMemUnmap(Address address, size_t size) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return driver::cuMemUnmap(address, size);
  }
  return tracker->physical.unmap(address, size, tracker->meter);
}

}  // namespace gpuseat::shim
