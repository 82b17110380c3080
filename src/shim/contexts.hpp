#pragma once

#include "shim/meter.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

struct CurrentContext {
  Context handle;
  Ordinal device;  // k_no_device if the thread has no context
};

// The process's contexts. The driver does not say what one costs, so each counts as an estimate.
class Contexts {
public:
  // Held while a device's primary context is started or ended.
  Mutex& primary_mutex(Ordinal device) { return m_primary_mutexes[device]; }

  void add(Context handle, Ordinal device, bool primary);

  // The device that it was on; k_no_device if it was not counted.
  Ordinal remove(Context handle);

  // The deprecated use count, by which PyCUDA ends its contexts. True if no user is left.
  bool change_users(Context handle, int change);

  Context primary(Ordinal device);
  Ordinal device_of(Context handle);

  // Also starts to count a context that came about without the shim's seeing it.
  CurrentContext current(Meter& meter);

private:
  struct Known {
    Ordinal device;
    bool primary;
    int users;
  };

  Mutex m_mutex;
  Table<Known> m_known;
  Mutex m_primary_mutexes[k_most_devices];
};

}  // namespace gpuseat::shim
