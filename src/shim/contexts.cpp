#include "shim/contexts.hpp"

#include <algorithm>

namespace gpuseat::shim {
namespace {

struct CachedContext {
  CurrentContext context;
  uint64_t generation;
};

// Raised whenever a context ends, as the driver may reuse its handle. That empties every cache.
uint64_t g_generation = 1;
__thread CachedContext t_cached __attribute__((tls_model("initial-exec")));

}  // namespace

void Contexts::add(Context handle, Ordinal device, bool primary, Bytes bytes) {
  const Lock lock(m_mutex);
  if (Known* known = m_known.add(key_of(handle))) {
    *known = {device, primary, 1, bytes, 0};
  }
}

Ordinal Contexts::remove(Context handle, Meter& meter) {
  const Lock lock(m_mutex);
  __atomic_fetch_add(&g_generation, 1, __ATOMIC_RELEASE);
  const Known* known = m_known.find(key_of(handle));
  if (known == nullptr) {
    return k_no_device;
  }
  const Ordinal device = known->device;
  meter.add(device, -static_cast<int64_t>(known->bytes + known->limit_bytes));
  m_known.erase(key_of(handle));
  return device;
}

int64_t Contexts::resize(Context handle, int64_t change) {
  const Lock lock(m_mutex);
  Known* known = m_known.find(key_of(handle));
  if (known == nullptr) {
    return 0;
  }
  change = std::max(change, -static_cast<int64_t>(known->limit_bytes));
  known->limit_bytes += change;
  return change;
}

bool Contexts::change_users(Context handle, int change) {
  const Lock lock(m_mutex);
  Known* known = m_known.find(key_of(handle));
  return known != nullptr && !known->primary && (known->users += change) == 0;
}

Context Contexts::primary(Ordinal device) {
  const Lock lock(m_mutex);
  Context found = nullptr;
  m_known.for_each([&](uint64_t key, const Known& known) {
    if (known.primary && known.device == device) {
      found = reinterpret_cast<Context>(key);
    }
  });
  return found;
}

Ordinal Contexts::device_of(Context handle) {
  const Lock lock(m_mutex);
  const Known* known = m_known.find(key_of(handle));
  return known != nullptr ? known->device : k_no_device;
}

CurrentContext Contexts::current(Meter& meter, Overhead& overhead) {
  CurrentContext context{nullptr, k_no_device};
  const uint64_t generation = __atomic_load_n(&g_generation, __ATOMIC_ACQUIRE);
  if (driver::cuCtxGetCurrent(&context.handle) != k_success || context.handle == nullptr) {
    return context;
  }
  if (t_cached.generation == generation && t_cached.context.handle == context.handle) {
    return t_cached.context;
  }
  if (driver::cuCtxGetDevice(&context.device) != k_success || context.device >= k_most_devices) {
    return {nullptr, k_no_device};
  }
  // The runtime also starts the primary context by private means, for instance after a reset.
  const TryLock lock(primary_mutex(context.device));
  if (!lock) {
    return context;  // another thread is starting or ending it, and counts it
  }
  unsigned flags = 0;
  int active = 0;
  if (device_of(context.handle) == k_no_device && primary(context.device) == nullptr) {
    if (driver::cuDevicePrimaryCtxGetState(context.device, &flags, &active) != k_success ||
        active == 0) {
      return context;
    }
    const Bytes bytes = overhead.measure_context(context.device, {.by_driver = 0}, 0);
    add(context.handle, context.device, true, bytes);
    meter.add(context.device, static_cast<int64_t>(bytes));
    meter.record_peak(context.device);
  }
  t_cached = {context, generation};
  return context;
}

}  // namespace gpuseat::shim
