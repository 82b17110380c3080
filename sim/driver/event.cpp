// Events. They are complete as soon as they are recorded.
#include <chrono>

#include "driver/pool.hpp"
#include "driver/stream.hpp"

struct CUevent_st {
  CUdevice device;
  std::chrono::steady_clock::time_point time{};
  unsigned long long capture_id = 0;
};

namespace sim::driver {
namespace {

auto& g_events = immortal<Registry<CUevent_st, CUDA_ERROR_INVALID_HANDLE>>();

}  // namespace

SIM_ENTRY(2000, cuEventCreate, (CUevent * event, unsigned /*flags*/)) {
  return call([&] {
    require(event != nullptr);
    *event = g_events.add(CUevent_st{current_context().device});
  });
}

SIM_ENTRY(4000, cuEventDestroy_v2, (CUevent event)) {
  return call([&] { g_events.remove(event); });
}

SIM_STREAM_ENTRY(2000, cuEventRecord, (CUevent event, CUstream stream), (event, stream)) {
  return call([&] {
    const Graph* capture = find_stream(stream).capture;
    g_events.get(event).time = std::chrono::steady_clock::now();
    event->capture_id = capture == nullptr ? 0 : capture->capture_id;
  });
}

SIM_STREAM_ENTRY(3020, cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
                 (stream, event, flags)) {
  return call([&] {
    require(flags <= 1);
    join_capture(find_stream(stream), g_events.get(event).capture_id);
  });
}

SIM_ENTRY(2000, cuEventQuery, (CUevent event)) {
  return call([&] { g_events.get(event); });
}

SIM_ENTRY(2000, cuEventSynchronize, (CUevent event)) {
  return call([&] { release_pool_surplus(g_events.get(event).device); });
}

SIM_ENTRY(2000, cuEventElapsedTime, (float* milliseconds, CUevent start, CUevent end)) {
  return call([&] {
    const auto elapsed = g_events.get(end).time - g_events.get(start).time;
    at(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}
SIM_SAME(12080, cuEventElapsedTime_v2, cuEventElapsedTime);

}  // namespace sim::driver
