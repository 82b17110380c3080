// Contexts, and the sizes that the program is told.
#include <algorithm>

#include "shim/process_tracker.hpp"

namespace gpuseat::shim {
namespace {

MemoryTracker* tracker_for(Ordinal device) {
  return is_countable(device) ? process_tracker() : nullptr;
}

template <typename Start>
Status count_context(MemoryTracker& tracker, const char* call, const Context* handle,
                     Ordinal device, bool primary, Start start) {
  const Overhead::Reading before = tracker.overhead.read(device);
  const Bytes expected = tracker.overhead.expected_context(device);
  Reservation reservation = tracker.reserve({call, expected}, device, expected);
  const Status status = reservation.call(start);
  if (status == k_success) {
    const Bytes bytes = tracker.overhead.measure_context(device, before, reservation.bytes());
    tracker.contexts.add(*handle, device, primary, bytes);
    reservation.settle(static_cast<int64_t>(bytes));
  }
  return status;
}

template <typename Create>
Status create_context(const char* call, const Context* handle, Ordinal device, Create create) {
  MemoryTracker* tracker = tracker_for(device);
  if (tracker == nullptr) {
    return create();
  }
  return count_context(*tracker, call, handle, device, false, create);
}

void release_context(MemoryTracker& tracker, Context handle) {
  const Ordinal device = tracker.contexts.remove(handle, tracker.meter);
  tracker.memory.release_context(handle, tracker.meter);
  tracker.arrays.release_context(handle, tracker.meter);
  tracker.recount();
  tracker.overhead.measure_growth(device, Overhead::Direction::up_or_down);
}

template <typename Destroy>
Status destroy_context(Context handle, Destroy destroy) {
  const Status status = destroy(handle);
  if (MemoryTracker* tracker = tracker_after(status)) {
    release_context(*tracker, handle);
  }
  return status;
}

// Only the last release ends the primary context, so the driver is asked whether this one did.
template <typename End>
Status end_primary(Ordinal device, End end) {
  MemoryTracker* tracker = tracker_for(device);
  if (tracker == nullptr) {
    return end(device);
  }
  const Lock lock(tracker->contexts.primary_mutex(device));
  const Status status = end(device);
  unsigned flags = 0;
  int active = 1;
  if (const Context handle = tracker->contexts.primary(device);
      status == k_success && handle != nullptr &&
      driver::cuDevicePrimaryCtxGetState(device, &flags, &active) == k_success && active == 0) {
    release_context(*tracker, handle);
  }
  return status;
}

// The memory that a limit with this value takes; 0 for limits whose cost is not known.
Bytes bytes_for_limit(Ordinal device, int limit, size_t value) {
  if (limit == k_limit_stack) {
    return product(value, product(attribute_of(device, k_attribute_multiprocessors),
                                  attribute_of(device, k_attribute_threads_per_multiprocessor)));
  }
  return limit == k_limit_heap || limit == k_limit_printf_buffer ? product(value, 1) : 0;
}

}  // namespace

Status cuDevicePrimaryCtxRetain(Context* handle, Ordinal device) {
  const auto retain = [&] { return driver::cuDevicePrimaryCtxRetain(handle, device); };
  MemoryTracker* tracker = tracker_for(device);
  if (tracker == nullptr) {
    return retain();
  }
  const Lock lock(tracker->contexts.primary_mutex(device));
  if (tracker->contexts.primary(device) != nullptr) {
    return retain();
  }
  return count_context(*tracker, __func__, handle, device, true, retain);
}

Status cuDevicePrimaryCtxRelease(Ordinal device) {
  return end_primary(device, driver::cuDevicePrimaryCtxRelease);
}

Status cuDevicePrimaryCtxRelease_v2(Ordinal device) {
  return end_primary(device, driver::cuDevicePrimaryCtxRelease_v2);
}

Status cuDevicePrimaryCtxReset(Ordinal device) {
  return end_primary(device, driver::cuDevicePrimaryCtxReset);
}

Status cuDevicePrimaryCtxReset_v2(Ordinal device) {
  return end_primary(device, driver::cuDevicePrimaryCtxReset_v2);
}

Status cuCtxCreate_v2(Context* handle, unsigned flags, Ordinal device) {
  return create_context(__func__, handle, device,
                        [&] { return driver::cuCtxCreate_v2(handle, flags, device); });
}

Status cuCtxCreate_v3(Context* handle, Opaque* affinities, int count, unsigned flags,
                      Ordinal device) {
  return create_context(__func__, handle, device, [&] {
    return driver::cuCtxCreate_v3(handle, affinities, count, flags, device);
  });
}

Status cuCtxCreate_v4(Context* handle, Opaque* parameters, unsigned flags, Ordinal device) {
  return create_context(__func__, handle, device,
                        [&] { return driver::cuCtxCreate_v4(handle, parameters, flags, device); });
}

Status cuCtxAttach(Context* handle, unsigned flags) {
  const Status status = driver::cuCtxAttach(handle, flags);
  if (MemoryTracker* tracker = tracker_after(status)) {
    tracker->contexts.change_users(*handle, 1);
  }
  return status;
}

Status cuCtxDetach(Context handle) {
  const Status status = driver::cuCtxDetach(handle);
  if (MemoryTracker* tracker = tracker_after(status);
      tracker != nullptr && tracker->contexts.change_users(handle, -1)) {
    release_context(*tracker, handle);
  }
  return status;
}

// The heap is taken only at a later launch, where a refusal would come too late.
Status cuCtxSetLimit(int limit, size_t value) {
  const auto set = [&] { return driver::cuCtxSetLimit(limit, value); };
  MemoryTracker* tracker = process_tracker();
  size_t old_value = 0;
  if (tracker == nullptr || driver::cuCtxGetLimit(&old_value, limit) != k_success) {
    return set();
  }
  const CurrentContext context = tracker->current_context();
  const auto change = static_cast<int64_t>(bytes_for_limit(context.device, limit, value) -
                                           bytes_for_limit(context.device, limit, old_value));
  const Bytes growth = std::max<int64_t>(change, 0);
  Reservation reservation = tracker->reserve({__func__, growth}, context.device, growth);
  const Status status = reservation.call(set);
  if (status == k_success) {
    reservation.settle(tracker->contexts.resize(context.handle, change));
  }
  return status;
}

Status cuCtxDestroy(Context handle) {
  return destroy_context(handle, driver::cuCtxDestroy);
}

Status cuCtxDestroy_v2(Context handle) {
  return destroy_context(handle, driver::cuCtxDestroy_v2);
}

Status cuDeviceTotalMem_v2(size_t* total, Ordinal device) {
  const Status status = driver::cuDeviceTotalMem_v2(total, device);
  if (MemoryTracker* tracker = tracker_after(status)) {
    if (const Bytes cap = tracker->meter.cap(device); cap != 0) {
      *total = std::min<Bytes>(*total, cap);
    }
  }
  return status;
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  const Status status = driver::cuMemGetInfo_v2(free, total);
  MemoryTracker* tracker = tracker_after(status);
  if (tracker == nullptr) {
    return status;
  }
  const Ordinal device = tracker->current_context().device;
  if (const Bytes cap = tracker->meter.cap(device); cap != 0) {
    tracker->recount();
    tracker->overhead.measure_growth(device, Overhead::Direction::up_or_down);
    if (free != nullptr) {
      *free = std::min<Bytes>(*free, tracker->meter.room(device));
    }
    if (total != nullptr) {
      *total = std::min<Bytes>(*total, cap);
    }
  }
  return status;
}

}  // namespace gpuseat::shim
