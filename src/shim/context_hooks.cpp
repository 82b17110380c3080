// Contexts, and the sizes that the program is told.
#include <algorithm>

#include "shim/books.hpp"

namespace gpuseat::shim {
namespace {

Books* books_for(Ordinal device) {
  return device >= 0 && device < k_most_devices ? books() : nullptr;
}

template <typename Start>
Status count_context(Books& open, const Context* handle, Ordinal device, bool primary,
                     Start start) {
  const Bytes bytes = open.meter.context_bytes();
  Reservation reservation = open.reserve(device, bytes);
  const Status status = reservation.spend(start);
  if (status == k_success) {
    open.contexts.add(*handle, device, primary);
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
  open.meter.add(open.contexts.remove(handle), -static_cast<int64_t>(open.meter.context_bytes()));
  open.memory.release_context(handle, open.meter);
  open.arrays.release_context(handle, open.meter);
  open.recount();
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
  const Ordinal device = open->contexts.current(open->meter).device;
  if (const Bytes cap = open->meter.cap(device); cap != 0) {
    open->recount();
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
