// The limits of a context that cost memory: each thread's stack, printf's buffer, malloc's heap.
#include "driver/context.hpp"

namespace sim::driver {
namespace {

constexpr uint64_t k_default_limits[] = {1024, k_mib, 8 * k_mib};
constexpr uint64_t k_resident_threads = uint64_t{108} * 2048;

uint64_t value_of(const Context& context, int limit) {
  require(limit >= 0 && limit < std::ssize(k_default_limits));
  return context.limits[limit] != 0 ? context.limits[limit] : k_default_limits[limit];
}

// The defaults are part of the context's own size.
uint64_t cost_of(int limit, uint64_t value) {
  const uint64_t above_default = value - std::min(value, k_default_limits[limit]);
  require(above_default < uint64_t{1} << 44, CUDA_ERROR_OUT_OF_MEMORY);
  return above_default * (limit == CU_LIMIT_STACK_SIZE ? k_resident_threads : 1);
}

}  // namespace

SIM_ENTRY(3010, cuCtxGetLimit, (size_t * value, int limit)) {
  return call([&] { at(value) = value_of(current_context(), limit); });
}

SIM_ENTRY(3010, cuCtxSetLimit, (int limit, size_t value)) {
  return call([&] {
    Context& context = current_context();
    const uint64_t before = cost_of(limit, value_of(context, limit));
    const uint64_t after = cost_of(limit, value);
    if (after > before) {
      grow(context, after - before);
    } else {
      return_memory(context.device, before - after);
      context.grown_bytes -= before - after;
    }
    context.limits[limit] = value;
  });
}

}  // namespace sim::driver
