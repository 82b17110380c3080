// Contexts, and the sizes that the program is told.
#include <algorithm>

#include "shim/books.hpp"

namespace gpuseat::shim {
namespace {

Books* books_for(Ordinal device) {
  return is_countable(device) ? books() : nullptr;
}

template <typename Start>
Status count_context(Books& open, const Context* handle, Ordinal device, bool primary,
                     Start start) {
  const Overhead::Reading before = open.overhead.read(device);
  Reservation reservation = open.reserve(device, open.overhead.expected_context(device));
  const Status status = reservation.spend(start);
  if (status == k_success) {
    const Bytes bytes = open.overhead.measure_context(device, before, reservation.bytes());
    open.contexts.add(*handle, device, primary, bytes);
    reservation.settle(static_cast<int64_t>(bytes));
  }
  return status;
}

template <typename Create>
Status create_context(const Context* handle, Ordinal device, Create create) {
  Books* open = books_for(device);
  return open != nullptr ? count_context(*open, handle, device, false, create) : create();
}

void release_context(Books& open, Context handle) {
  const Ordinal device = open.contexts.remove(handle, open.meter);
  open.memory.release_context(handle, open.meter);
  open.arrays.release_context(handle, open.meter);
  open.recount();
  open.overhead.measure_growth(device, Overhead::Direction::up_or_down);
}

template <typename Destroy>
Status destroy_context(Context handle, Destroy destroy) {
  const Status status = destroy(handle);
  if (Books* open = status == k_success ? books() : nullptr) {
    release_context(*open, handle);
  }
  return status;
}

// Only the last release ends the primary context, so the driver is asked whether this one did.
template <typename End>
Status end_primary(Ordinal device, End end) {
  Books* open = books_for(device);
  if (open == nullptr) {
    return end(device);
  }
  const Lock lock(open->contexts.primary_mutex(device));
  const Status status = end(device);
  unsigned flags = 0;
  int active = 1;
  if (const Context handle = open->contexts.primary(device);
      status == k_success && handle != nullptr &&
      driver::cuDevicePrimaryCtxGetState(device, &flags, &active) == k_success && active == 0) {
    release_context(*open, handle);
  }
  return status;
}

// The memory that a limit with this value takes, where the call tells.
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
  Books* open = books_for(device);
  if (open == nullptr) {
    return retain();
  }
  const Lock lock(open->contexts.primary_mutex(device));
  return open->contexts.primary(device) != nullptr
             ? retain()
             : count_context(*open, handle, device, true, retain);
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
  return create_context(handle, device,
                        [&] { return driver::cuCtxCreate_v2(handle, flags, device); });
}

Status cuCtxCreate_v3(Context* handle, Opaque* affinities, int count, unsigned flags,
                      Ordinal device) {
  return create_context(handle, device, [&] {
    return driver::cuCtxCreate_v3(handle, affinities, count, flags, device);
  });
}

Status cuCtxCreate_v4(Context* handle, Opaque* parameters, unsigned flags, Ordinal device) {
  return create_context(handle, device,
                        [&] { return driver::cuCtxCreate_v4(handle, parameters, flags, device); });
}

Status cuCtxAttach(Context* handle, unsigned flags) {
  const Status status = driver::cuCtxAttach(handle, flags);
  if (Books* open = status == k_success ? books() : nullptr) {
    open->contexts.change_users(*handle, 1);
  }
  return status;
}

Status cuCtxDetach(Context handle) {
  const Status status = driver::cuCtxDetach(handle);
  if (Books* open = status == k_success ? books() : nullptr;
      open != nullptr && open->contexts.change_users(handle, -1)) {
    release_context(*open, handle);
  }
  return status;
}

// The heap is taken only at a later launch, where a refusal would come too late.
Status cuCtxSetLimit(int limit, size_t value) {
  const auto set = [&] { return driver::cuCtxSetLimit(limit, value); };
  Books* open = books();
  size_t old_value = 0;
  if (open == nullptr || driver::cuCtxGetLimit(&old_value, limit) != k_success) {
    return set();
  }
  const CurrentContext context = open->current_context();
  const auto change = static_cast<int64_t>(bytes_for_limit(context.device, limit, value) -
                                           bytes_for_limit(context.device, limit, old_value));
  Reservation reservation = open->reserve(context.device, std::max<int64_t>(change, 0));
  const Status status = reservation.spend(set);
  if (status == k_success) {
    reservation.settle(open->contexts.resize(context.handle, change));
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
  if (Books* open = status == k_success ? books() : nullptr) {
    if (const Bytes cap = open->meter.cap(device); cap != 0) {
      *total = std::min<Bytes>(*total, cap);
    }
  }
  return status;
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  const Status status = driver::cuMemGetInfo_v2(free, total);
  Books* open = status == k_success ? books() : nullptr;
  if (open == nullptr) {
    return status;
  }
  const Ordinal device = open->current_context().device;
  if (const Bytes cap = open->meter.cap(device); cap != 0) {
    open->recount();
    open->overhead.measure_growth(device, Overhead::Direction::up_or_down);
    if (free != nullptr) {
      *free = std::min<Bytes>(*free, open->meter.room(device));
    }
    if (total != nullptr) {
      *total = std::min<Bytes>(*total, cap);
    }
  }
  return status;
}

}  // namespace gpuseat::shim
