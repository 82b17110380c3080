#pragma once

#include "shim/cuda_api.hpp"
#include "shim/export.hpp"

// Calls into the real driver, or into the next preloaded library that wraps it.
namespace gpuseat::shim {

using namespace cuda;

// Set while this thread is inside such a call. Another wrapper may find its way back to ours,
// which must then count nothing twice, and go straight to the driver.
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): __thread allows no such initialiser
extern __thread bool t_inside_driver __attribute__((tls_model("initial-exec")));

// The addresses of one of the driver's functions, looked up at its first call.
struct DriverSymbol {
  void* next;  // the next definition after the shim's
  void* own;   // the driver's

  // Null if the driver lacks it.
  void* get(const char* name, bool bypass_wrappers) {
    void* known = __atomic_load_n(bypass_wrappers ? &own : &next, __ATOMIC_ACQUIRE);
    return known != nullptr ? known : resolve(name, bypass_wrappers);
  }

  void* resolve(const char* name, bool bypass_wrappers);
};

template <typename Signature, typename... Args>
Status call_driver(DriverSymbol& symbol, const char* name, Args... args) {
  const bool was_inside = t_inside_driver;
  auto* function = reinterpret_cast<Signature*>(symbol.get(name, was_inside));
  if (function == nullptr) {
    return k_not_found;
  }
  t_inside_driver = true;
  const Status status = function(args...);
  t_inside_driver = was_inside;
  return status;
}

// driver::cuMemAlloc_v2(...) and so on.
namespace driver {
#define GPUSEAT_DECLARE_CALL(symbol, ...)                                             \
  inline constinit DriverSymbol g_##symbol{};                                         \
  constexpr auto symbol = [](auto... args) { /* NOLINT(bugprone-macro-parentheses) */ \
                                             return call_driver<Status(__VA_ARGS__)>( \
                                                 g_##symbol, #symbol, args...);       \
  };
#define GPUSEAT_DECLARE_WRAPPED_CALL(symbol, name, since, ...) \
  GPUSEAT_DECLARE_CALL(symbol, __VA_ARGS__)
GPUSEAT_CUDA_CALLED(GPUSEAT_DECLARE_CALL)
GPUSEAT_CUDA_WRAPPED(GPUSEAT_DECLARE_WRAPPED_CALL)
}  // namespace driver

// 0 if the driver does not say.
inline int attribute_of(Ordinal device, int attribute) {
  int value = 0;
  driver::cuDeviceGetAttribute(&value, attribute, device);
  return value;
}

// All zero if the driver does not say. Only the second version tells MIG instances apart.
inline RawUuid uuid_of(Ordinal device) {
  RawUuid uuid{};
  if (driver::cuDeviceGetUuid_v2(&uuid, device) != k_success) {
    driver::cuDeviceGetUuid(&uuid, device);
  }
  return uuid;
}

// The wrappers. A definition that disagrees with the list does not compile.
#define GPUSEAT_DECLARE_WRAPPER(symbol, name, since, ...) GPUSEAT_EXPORT Status symbol(__VA_ARGS__);
GPUSEAT_CUDA_WRAPPED(GPUSEAT_DECLARE_WRAPPER)

// While it lives, the shim's own calls cannot spoil a stream capture that the program has open.
class CaptureExemption {
public:
  CaptureExemption() { driver::cuThreadExchangeStreamCaptureMode(&m_mode); }
  ~CaptureExemption() { driver::cuThreadExchangeStreamCaptureMode(&m_mode); }
  CaptureExemption(const CaptureExemption&) = delete;
  CaptureExemption& operator=(const CaptureExemption&) = delete;

private:
  int m_mode = k_capture_mode_relaxed;
};

}  // namespace gpuseat::shim
