#include "driver/context.hpp"

#include <utility>

#include "driver/pool.hpp"
#include "state/accounts.hpp"

namespace sim::driver {
namespace {

// A destroyed context stays here, as other threads may still have it current.
auto& g_contexts = immortal<Registry<Context, CUDA_ERROR_INVALID_CONTEXT>>();
Context* g_primary[k_max_devices];

constexpr int k_max_stack_depth = 64;
thread_local Context* g_stack[k_max_stack_depth];
thread_local int g_stack_depth;

Context* top_of_stack() {
  return g_stack_depth == 0 ? nullptr : g_stack[g_stack_depth - 1];
}

void push(Context& context) {
  require(g_stack_depth < k_max_stack_depth, CUDA_ERROR_OUT_OF_MEMORY);
  g_stack[g_stack_depth++] = &context;
}

bool used_by_others(const Account& own) {
  const Machine& machine = state().machine;
  bool used = std::any_of(
      machine.outsiders, machine.outsiders + machine.outsider_count, [&](const Outsider& other) {
        return other.device == own.device && other.kind != ProcessKind::graphics;
      });
  for_each_open_account(
      own.device, [&](const Account& other) { used |= &other != &own && other.contexts != 0; });
  return used;
}

void activate(Context& context) {
  const Device& device = describe(context.device);
  require(device.compute_mode != ComputeMode::prohibited, CUDA_ERROR_DEVICE_UNAVAILABLE);
  Account& account = account_of(context.device);
  ++account.contexts;  // Before looking, so that two processes cannot both find the card free.
  try {
    require(device.compute_mode != ComputeMode::exclusive || !used_by_others(account),
            CUDA_ERROR_DEVICE_UNAVAILABLE);
    take_memory(context.device, device.context_bytes);
  } catch (CUresult) {
    --account.contexts;
    throw;
  }
  context.active = true;
}

// Memory from pools, graphs and cuMemCreate belongs to the device, and stays.
void deactivate(Context& context) {
  if (!context.active) {
    return;
  }
  for (Heap* heap :
       {&context.plain, &context.managed, &context.arrays, &context.sparse_arrays, &context.host}) {
    heap->release_all();
  }
  context.active = false;
  context.limits = {};
  return_memory(context.device,
                describe(context.device).context_bytes + std::exchange(context.grown_bytes, 0));
  --open_account(machine_index(context.device))->contexts;
}

Context& primary_context(CUdevice device) {
  machine_index(device);
  if (g_primary[device] == nullptr) {
    g_primary[device] = g_contexts.add(device, true);
  }
  return *g_primary[device];
}

Context& given_or_current(CUcontext handle) {
  Context& context = handle == nullptr ? current_context() : g_contexts.get(handle);
  require(context.active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

}  // namespace

Context& current_context() {
  Context* context = top_of_stack();
  require(context != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  require(context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return *context;
}

void grow(Context& context, uint64_t bytes) {
  take_memory(context.device, bytes);
  context.grown_bytes += bytes;
}

SIM_ENTRY(3020, cuCtxCreate_v2, (CUcontext * handle, unsigned flags, CUdevice device)) {
  return call([&] {
    require(handle != nullptr);
    Context& context = *g_contexts.add(device, false);
    context.flags = flags;
    activate(context);
    push(context);
    *handle = &context;
  });
}

SIM_ENTRY(11040, cuCtxCreate_v3,
          (CUcontext * handle, void*, int, unsigned flags, CUdevice device)) {
  return cuCtxCreate_v2(handle, flags, device);
}

SIM_ENTRY(12050, cuCtxCreate_v4, (CUcontext * handle, void*, unsigned flags, CUdevice device)) {
  return cuCtxCreate_v2(handle, flags, device);
}

SIM_ENTRY(4000, cuCtxDestroy_v2, (CUcontext handle)) {
  return call([&] {
    Context& context = g_contexts.get(handle);
    require(context.active && !context.primary, CUDA_ERROR_INVALID_CONTEXT);
    deactivate(context);
    g_stack_depth -= top_of_stack() == handle ? 1 : 0;
  });
}

SIM_ENTRY(2000, cuCtxAttach, (CUcontext * handle, unsigned flags)) {
  return call([&] {
    require(flags == 0);
    at(handle) = &current_context();
    ++current_context().attached;
  });
}

SIM_ENTRY(2000, cuCtxDetach, (CUcontext handle)) {
  bool is_last = false;
  const CUresult result = call([&] {
    require(handle == &current_context(), CUDA_ERROR_INVALID_CONTEXT);
    is_last = handle->attached == 0;
    handle->attached -= is_last ? 0 : 1;
  });
  return is_last ? cuCtxDestroy_v2(handle) : result;
}

SIM_ENTRY(7000, cuDevicePrimaryCtxRetain, (CUcontext * handle, CUdevice device)) {
  return call([&] {
    require(handle != nullptr);
    Context& context = primary_context(device);
    if (!context.active) {
      activate(context);
    }
    ++context.retained;
    *handle = &context;
  });
}

SIM_ENTRY(11000, cuDevicePrimaryCtxRelease_v2, (CUdevice device)) {
  return call([&] {
    Context& context = primary_context(device);
    require(context.retained > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--context.retained == 0) {
      deactivate(context);
    }
  });
}
SIM_SAME(7000, cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2);

// A reset is not a release: the count of users stays.
SIM_ENTRY(11000, cuDevicePrimaryCtxReset_v2, (CUdevice device)) {
  return call([&] { deactivate(primary_context(device)); });
}
SIM_SAME(7000, cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2);

SIM_ENTRY(7000, cuDevicePrimaryCtxGetState, (CUdevice device, unsigned* flags, int* active)) {
  return call([&] {
    at(flags) = primary_context(device).flags;
    at(active) = primary_context(device).active ? 1 : 0;
  });
}

SIM_ENTRY(11000, cuDevicePrimaryCtxSetFlags_v2, (CUdevice device, unsigned flags)) {
  return call([&] { primary_context(device).flags = flags; });
}
SIM_SAME(7000, cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2);

SIM_ENTRY(4000, cuCtxGetCurrent, (CUcontext * handle)) {
  // The stack is the thread's own, so this needs none of the lock that allocations contend for.
  if (!g_ready || handle == nullptr) {
    return g_ready ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NOT_INITIALIZED;
  }
  *handle = top_of_stack();
  return CUDA_SUCCESS;
}

SIM_ENTRY(4000, cuCtxSetCurrent, (CUcontext handle)) {
  return call([&] {
    Context* context = handle == nullptr ? nullptr : &g_contexts.get(handle);
    g_stack_depth = std::max(0, g_stack_depth - 1);
    if (context != nullptr) {
      push(*context);
    }
  });
}

SIM_ENTRY(4000, cuCtxPushCurrent_v2, (CUcontext handle)) {
  return call([&] { push(g_contexts.get(handle)); });
}

SIM_ENTRY(4000, cuCtxPopCurrent_v2, (CUcontext * handle)) {
  return call([&] {
    require(g_stack_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    give_if_asked(handle, g_stack[--g_stack_depth]);
  });
}

SIM_ENTRY(13000, cuCtxGetDevice_v2, (CUdevice * device, CUcontext handle)) {
  return call([&] { at(device) = given_or_current(handle).device; });
}

SIM_ENTRY(2000, cuCtxGetDevice, (CUdevice * device)) {
  return cuCtxGetDevice_v2(device, nullptr);
}

SIM_ENTRY(13000, cuCtxSynchronize_v2, (CUcontext handle)) {
  return call([&] { release_pool_surplus(given_or_current(handle).device); });
}

SIM_ENTRY(2000, cuCtxSynchronize, ()) {
  return cuCtxSynchronize_v2(nullptr);
}

SIM_ENTRY(4000, cuCtxEnablePeerAccess, (CUcontext peer, unsigned /*flags*/)) {
  return call([&] {
    require(can_access_peer(current_context().device, g_contexts.get(peer).device),
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  });
}

}  // namespace sim::driver
