// How the driver's entry points are defined. Inside the library a failure is a thrown CUresult.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "driver/types.hpp"
#include "state/export.hpp"
#include "state/shared.hpp"

namespace sim::driver {

// A row of cuGetProcAddress's table, which the linker gathers from every file.
struct alignas(32) Entry {
  const char* symbol;
  int since;  // The first CUDA version in which the base name means this symbol.
  void (*function)();
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and parameter lists.
#define SIM_LIST(since, name)                                                        \
  __attribute__((used, retain, section("sim_entries"))) const Entry k_entry_##name { \
#name, since, reinterpret_cast < void (*)()>(name)                               \
  }

#define SIM_ENTRY(since, name, parameters) \
  SIM_EXPORT CUresult name parameters;     \
  SIM_LIST(since, name);                   \
  SIM_EXPORT CUresult name parameters

// Another symbol for an entry point in the same file.
#define SIM_SAME(since, name, target) \
  SIM_ALIAS(name, target);            \
  SIM_LIST(since, name)

// Also defines the _ptsz twin, for which a null `stream` is the thread's own.
#define SIM_STREAM_ENTRY(since, name, parameters, arguments)          \
  SIM_EXPORT CUresult name parameters;                                \
  SIM_ENTRY(since < 7000 ? 7000 : since, name##_ptsz, parameters) {   \
    stream = stream == nullptr ? per_thread_stream_handle() : stream; \
    return name arguments;                                            \
  }                                                                   \
  SIM_ENTRY(since, name, parameters)
// NOLINTEND(bugprone-macro-parentheses)

inline CUstream per_thread_stream_handle() {
  return reinterpret_cast<CUstream>(2);
}

// Set by cuInit, and cleared in a forked child.
extern std::atomic<bool> g_ready;
extern std::mutex g_mutex;

// Runs `body` under the process's lock. Other processes never wait for that lock.
template <typename Body>
CUresult call(Body body) {
  if (!g_ready) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  try {
    const std::lock_guard lock(g_mutex);
    body();
    return CUDA_SUCCESS;
  } catch (CUresult error) {
    return error;
  }
}

inline void require(bool condition, CUresult error = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) {
    throw error;
  }
}

// What a pointer argument points to.
template <typename Value>
Value& at(Value* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

template <typename Output, typename Value>
void give_if_asked(Output* output, Value value) {
  if (output != nullptr) {
    *output = value;
  }
}

// Programs call the driver from their own exit handlers, so its globals are never destroyed.
template <typename Value>
Value& immortal() noexcept {
  return *new Value();  // NOLINT(bugprone-unhandled-exception-at-new)
}

// Owns objects whose addresses serve as handles, and refuses any other handle.
template <typename Object, CUresult Error = CUDA_ERROR_INVALID_VALUE>
class Registry {
public:
  template <typename... Arguments>
  Object* add(Arguments&&... arguments) {
    auto object = std::make_unique<Object>(std::forward<Arguments>(arguments)...);
    Object* handle = object.get();
    m_objects.emplace(handle, std::move(object));
    return handle;
  }

  Object& get(Object* handle) const {
    require(m_objects.contains(handle), Error);
    return *handle;
  }

  void remove(Object* handle) { require(m_objects.erase(handle) != 0, Error); }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [handle, object] : m_objects) {
      visit(*handle);
    }
  }

private:
  std::unordered_map<Object*, std::unique_ptr<Object>> m_objects;
};

}  // namespace sim::driver
