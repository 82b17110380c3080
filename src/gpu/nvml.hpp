#pragma once

#include <dlfcn.h>

#include <string>
#include <utility>

#include "abi/nvml_api.hpp"
#include "gpu/driver_wait.hpp"
#include "util/log.hpp"

namespace gpuseat::nvml {

// One of NVML's functions, looked up at its first call. One that this driver lacks answers
// k_function_not_found.
template <typename Signature>
class Function {
public:
  Function(void* library, const char* symbol) : m_library(library), m_symbol(symbol) {}

  template <typename... Args>
  Status operator()(Args... args) {
    if (!std::exchange(m_is_looked_up, true)) {
      m_function = reinterpret_cast<Signature*>(dlsym(m_library, m_symbol));
    }
    const DriverWait wait;
    const Status status = m_function != nullptr ? m_function(args...) : k_function_not_found;
    if (status != k_success) {
      debug("{} answered {}", m_symbol, status);
    }
    return status;
  }

private:
  void* m_library;
  const char* m_symbol;
  bool m_is_looked_up = false;
  Signature* m_function = nullptr;
};

// The loaded and initialised library.
class Library {
  void* m_library;

public:
  Library();  // throws a no_gpu error
  ~Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

#define GPUSEAT_DECLARE(member, symbol, ...) \
  Function<Status(__VA_ARGS__)> member{m_library, #symbol};
  GPUSEAT_NVML_FUNCTIONS(GPUSEAT_DECLARE)
#undef GPUSEAT_DECLARE
};

// Whether the answer says that the card is out of service, and not just that one query is.
bool is_device_fault(Status status);

// Why a card that gave this answer cannot be used.
std::string describe_device_fault(Status status);

}  // namespace gpuseat::nvml
