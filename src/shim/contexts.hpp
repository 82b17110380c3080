#pragma once

#include "shim/overhead.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

// The calling thread's context.
struct CurrentContext {
  Context handle;
  Ordinal device;  // k_no_device if the thread has no context
};

// The process's contexts, and what each counts for.
class Contexts {
public:
  // Locked while a device's primary context is started or ended. Only a thread that wants the same
  // ever waits for it, and the driver would make that one wait too.
  Mutex& primary_mutex(Ordinal device) { return m_primary_mutexes[device]; }

  void add(Context handle, Ordinal device, bool primary, Bytes bytes);

  // Stops counting it, and returns the device that it was on; k_no_device if it was not counted.
  Ordinal remove(Context handle, Meter& meter);

  // For a raised or lowered limit. Returns the change to count, which never takes the context below
  // the size that it started with.
  int64_t resize(Context handle, int64_t change);

  // The deprecated use count, by which PyCUDA ends its contexts. True if no user is left.
  bool change_users(Context handle, int change);

  Context primary(Ordinal device);
  Ordinal device_of(Context handle);

  // Also starts to count a context that came about without the shim's seeing it.
  CurrentContext current(Meter& meter, Overhead& overhead);

private:
  struct Known {
    Ordinal device;
    bool primary;
    int users;
    Bytes bytes;
    Bytes limit_bytes;  // what raised limits add to `bytes`
  };

  Mutex m_mutex;
  Table<Known> m_known;
  Mutex m_primary_mutexes[k_most_devices];
};

}  // namespace gpuseat::shim
