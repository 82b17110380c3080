#include "driver/device.hpp"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>

#include "driver/mask.hpp"
#include "state/accounts.hpp"

namespace sim::driver {

std::atomic<bool> g_ready;
std::mutex g_mutex;

namespace {

auto& g_visible = immortal<std::vector<int>>();
std::atomic<bool> g_forked;

CUresult start_driver() {
  const State* shared = attach();
  if (shared == nullptr || shared->faults.no_driver || shared->faults.no_cuda) {
    return CUDA_ERROR_NO_DEVICE;
  }
  sleep_ms(shared->faults.slow_ms);
  if (shared->faults.driver_mismatch) {
    return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
  }
  g_visible =
      visible_devices(std::getenv("CUDA_VISIBLE_DEVICES"), std::getenv("CUDA_DEVICE_ORDER"));
  if (g_visible.empty()) {
    return CUDA_ERROR_NO_DEVICE;
  }
  pthread_atfork(nullptr, nullptr, [] {
    g_ready = false;
    g_forked = true;
  });
  g_ready = true;
  return CUDA_SUCCESS;
}

CUuuid parse_uuid(const Device& device) {
  CUuuid uuid{};
  const char* digits = device.uuid + 4;
  for (char& byte : uuid.bytes) {
    digits += *digits == '-' ? 1 : 0;
    std::sscanf(digits, "%2hhx", reinterpret_cast<unsigned char*>(&byte));
    digits += 2;
  }
  return uuid;
}

}  // namespace

int machine_index(CUdevice device) {
  require(device >= 0 && device < std::ssize(g_visible), CUDA_ERROR_INVALID_DEVICE);
  return g_visible[device];
}

const Device& describe(CUdevice device) {
  return state().machine.devices[machine_index(device)];
}

CUdevice device_at(const CUmemLocation& location) {
  if (location.type >= CU_MEM_LOCATION_TYPE_HOST) {
    return k_host;
  }
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  machine_index(location.id);
  return location.id;
}

bool can_access_peer(CUdevice device, CUdevice peer) {
  return nvlinked(machine_index(device), machine_index(peer));
}

Account& account_of(CUdevice device) {
  require(!state().is_lost(machine_index(device)), CUDA_ERROR_UNKNOWN);
  Account* account = open_account(machine_index(device));
  require(account != nullptr, CUDA_ERROR_UNKNOWN);
  return *account;
}

void wait_for_card(const char* function, CUdevice device) {
  log_line("GPUSIM_WAIT_LOG", function);
  if (device != k_host && state().is_stuck(machine_index(device))) {
    g_mutex.unlock();
    for (;;) {
      sleep_ms(1000);
    }
  }
}

void take_memory(CUdevice device, uint64_t bytes) {
  require(device == k_host || charge(account_of(device), bytes), CUDA_ERROR_OUT_OF_MEMORY);
}

void return_memory(CUdevice device, uint64_t bytes) {
  if (device != k_host && bytes != 0) {
    refund(*open_account(g_visible[device]), bytes);
  }
}

// The mask is read once, and the child of a process that has started CUDA cannot use it.
SIM_ENTRY(2000, cuInit, (unsigned flags)) {
  if (flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  static const CUresult k_result = start_driver();
  return g_forked ? CUDA_ERROR_NOT_INITIALIZED : k_result;
}

SIM_ENTRY(2020, cuDriverGetVersion, (int* version)) {
  if (version == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *version = attach() == nullptr ? 0 : cuda_version();
  return CUDA_SUCCESS;
}

SIM_ENTRY(2000, cuDeviceGetCount, (int* count)) {
  return call([&] { at(count) = static_cast<int>(g_visible.size()); });
}

SIM_ENTRY(2000, cuDeviceGet, (CUdevice * device, int ordinal)) {
  return call([&] {
    machine_index(ordinal);
    at(device) = ordinal;
  });
}

SIM_ENTRY(2000, cuDeviceGetName, (char* name, int size, CUdevice device)) {
  return call([&] {
    require(size > 0);
    std::snprintf(&at(name), size, "%s", describe(device).name);
  });
}

// For a MIG instance the first version gives the card's UUID.
SIM_ENTRY(9020, cuDeviceGetUuid, (CUuuid * uuid, CUdevice device)) {
  return call([&] {
    at(uuid) = parse_uuid(state().machine.devices[state().card_of(machine_index(device))]);
  });
}

SIM_ENTRY(11040, cuDeviceGetUuid_v2, (CUuuid * uuid, CUdevice device)) {
  return call([&] { at(uuid) = parse_uuid(describe(device)); });
}

SIM_ENTRY(3020, cuDeviceTotalMem_v2, (size_t * bytes, CUdevice device)) {
  return call([&] { at(bytes) = describe(device).capacity_bytes(); });
}

SIM_ENTRY(4010, cuDeviceGetPCIBusId, (char* id, int size, CUdevice device)) {
  return call([&] {
    require(size > 0);
    std::snprintf(&at(id), size, "0000:%02X:00.0", pci_bus(machine_index(device)));
  });
}

SIM_ENTRY(4010, cuDeviceGetByPCIBusId, (CUdevice * device, const char* id)) {
  return call([&] {
    CUdevice found = 0;
    while (state().card_of(machine_index(found)) != card_at(&at(id))) {
      ++found;
    }
    at(device) = found;
  });
}

SIM_ENTRY(4000, cuDeviceCanAccessPeer, (int* answer, CUdevice device, CUdevice peer)) {
  return call([&] { at(answer) = can_access_peer(device, peer) ? 1 : 0; });
}

}  // namespace sim::driver
